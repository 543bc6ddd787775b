//! An HTTP client for the dashboard, and a mock HTTP server.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{LazyLock, mpsc};

use reqwest::blocking::Client;

/// The `RUNOUT_TOKEN` of every command, unless a test removes it.
pub const TOKEN: &str = "test-token";

pub static CLIENT: LazyLock<Client> =
    LazyLock::new(|| Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap());

/// `None` if there is no response.
pub fn fetch_status(url: &str) -> Option<u16> {
    Some(CLIENT.get(url).send().ok()?.status().as_u16())
}

pub fn fetch_metric(dashboard_url: &str, name: &str) -> Option<usize> {
    let text = CLIENT.get(format!("{dashboard_url}metrics")).send().ok()?.text().ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

pub struct HttpRequest {
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: String,
}

fn read_request(connection: &TcpStream) -> Option<HttpRequest> {
    let mut reader = BufReader::new(connection);
    let lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let parse_header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
    let headers: HashMap<String, String> = lines.filter_map(parse_header).collect();
    let mut body = String::new();
    reader.take(headers.get("content-length")?.parse().ok()?).read_to_string(&mut body).ok()?;
    Some(HttpRequest { headers, body })
}

/// Starts a server that responds with `statuses` in order, and then repeats the last. Returns its URL and requests.
pub fn start_mock_server(statuses: &'static [u16]) -> (String, mpsc::Receiver<HttpRequest>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (index, mut connection) in listener.incoming().map_while(Result::ok).enumerate() {
            let Some(request) = read_request(&connection) else { continue };
            let status = statuses[index.min(statuses.len() - 1)];
            let _ = sender.send(request);
            let _ = write!(connection, "HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
        }
    });
    (url, requests)
}
