use std::net::SocketAddr;

use anyhow::Result;
use runout_topologies::OutputReader;

use crate::dashboard::start_dashboard;
use crate::options::{DASHBOARD_ADDRESS, parse_address};
use crate::terminal::print_line;

#[derive(clap::Args)]
pub struct Serve {
    /// The output of a replay or a stream, local or s3://
    dir: String,
    /// The address to serve on. The dashboard's token is RUNOUT_TOKEN, or a random one
    #[arg(long, value_name = "ADDR", default_value = DASHBOARD_ADDRESS, value_parser = parse_address)]
    listen: SocketAddr,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        OutputReader::open(&self.dir)?.read_checkpoint_number()?;
        print_line(format!("The dashboard is at {}", start_dashboard(self.listen, &self.dir, None)?))?;
        loop {
            std::thread::park();
        }
    }
}
