//! Connects the processes of a cluster. Each connection is authenticated and encrypted with a shared secret.

mod noise;

use std::any::Any;
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use runout_fleet::{Error, Result};
use runout_storage::Store;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks};

use crate::job::Cluster;
use noise::{Identity, NoiseStream};

/// How long the processes wait for each other to start.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(120);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
/// It exists only while the processes connect.
const SECRET_KEY: &str = "_state/peer-secret";

fn read_shared_secret(cluster: &Cluster, output_location: &str) -> Result<Vec<u8>> {
    if let Some(secret) = &cluster.secret {
        return Ok(secret.clone().into());
    }
    let secret = Store::open(output_location).and_then(|store| store.get(SECRET_KEY)).ok().flatten();
    let cause =
        "process 0 has left no secret there; if the processes do not share --out, set RUNOUT_PEER_SECRET for all";
    secret.map(Vec::from).ok_or_else(|| Error::unavailable(output_location, cause))
}

/// Retries `attempt` until `deadline`, and logs each new cause of failure once it has lasted.
fn retry_until<T>(deadline: Instant, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let (start, mut logged_cause) = (Instant::now(), String::new());
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => {
                return Err(Error::unavailable("the other processes in --peers did not all connect", error));
            }
            Err(error) if start.elapsed() > ATTEMPT_TIMEOUT && logged_cause != error.to_string() => {
                logged_cause = error.to_string();
                tracing::warn!("waiting for the other processes: {error}");
            }
            Err(_) => {}
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

fn connect_peer(address: &str, peer_index: usize, identity: &Identity) -> std::io::Result<NoiseStream> {
    let mut sockets = address.to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, ATTEMPT_TIMEOUT));
    let first_result = sockets.next().unwrap_or(Err(std::io::ErrorKind::NotFound.into()));
    NoiseStream::initiate_handshake(
        first_result.or_else(|error| sockets.find(Result::is_ok).unwrap_or(Err(error)))?,
        identity,
        peer_index,
    )
}

/// Accepts every process with a higher index. Each handshake has its own thread, so a silent client delays no other.
fn accept_peers(
    listener: &TcpListener,
    identity: &Identity,
    streams: &mut [Option<NoiseStream>],
    deadline: Instant,
) -> Result<()> {
    let (sender, accepted) = mpsc::channel();
    retry_until(deadline, || {
        while let Ok((socket, address)) = listener.accept() {
            let (sender, identity) = (sender.clone(), identity.clone());
            std::thread::spawn(move || match NoiseStream::accept_handshake(socket, &identity) {
                Ok(peer) => _ = sender.send(peer),
                Err(error) => tracing::warn!("refused a connection from {address}: {error}"),
            });
        }
        for (index, stream) in accepted.try_iter().filter(|(index, _)| *index > identity.process_index) {
            streams.get_mut(index).map(|slot| slot.replace(stream));
        }
        match (identity.process_index + 1..streams.len()).find(|index| streams[*index].is_none()) {
            Some(index) => Err(Error::Unavailable(format!("process {index} has not connected"))),
            None => Ok(()),
        }
    })
}

/// Returns timely's allocators and network threads. `is_peer_lost` is set when a connection ends.
pub fn connect_cluster(
    cluster: &Cluster,
    output_location: &str,
    worker_count: usize,
    is_peer_lost: &Arc<AtomicBool>,
) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>)> {
    let (process_index, deadline) = (cluster.process_index, Instant::now() + CONNECT_TIMEOUT);
    let address = &cluster.addresses[process_index];
    let listener = TcpListener::bind(address).and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    let listener = listener.map_err(|error| Error::unavailable(format!("cannot listen on {address}"), error))?;
    let secret_store =
        (process_index == 0 && cluster.secret.is_none()).then(|| Store::open(output_location)).transpose()?;
    secret_store.iter().try_for_each(|store| store.put(SECRET_KEY, rand::random::<[u8; 32]>().to_vec().into()))?;

    let create_identity = || {
        let secret = read_shared_secret(cluster, output_location)?;
        Ok::<_, Error>(Identity::new(
            &secret,
            process_index,
            (cluster.addresses.len(), worker_count),
            is_peer_lost.clone(),
        ))
    };
    let connect = |index: usize, identity: &Identity| {
        let address = &cluster.addresses[index];
        connect_peer(address, index, identity)
            .map_err(|error| Error::unavailable(format!("process {index} at {address}"), error))
    };
    let mut streams: Vec<_> = cluster.addresses.iter().map(|_| None).collect();
    // A secret in the output may be an earlier run's, so it is read again until process 0 accepts it.
    let identity = retry_until(deadline, || {
        let identity = create_identity()?;
        streams[0] = (process_index > 0).then(|| connect(0, &identity)).transpose()?;
        Ok(identity)
    })?;
    for (index, slot) in streams.iter_mut().enumerate().take(process_index).skip(1) {
        *slot = Some(retry_until(deadline, || connect(index, &identity))?);
    }
    accept_peers(&listener, &identity, &mut streams, deadline)?;
    secret_store.iter().try_for_each(|store| store.delete(SECRET_KEY))?;

    let hooks = Hooks::default();
    let local_allocators = ProcessBuilder::new_typed_vector(worker_count, hooks.refill.clone(), hooks.spill.clone());
    let (allocators, threads) =
        initialize_networking_from_sockets(local_allocators, streams, process_index, worker_count, hooks)
            .map_err(|error| Error::unavailable("cannot start the network threads", error))?;
    Ok((allocators.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(threads)))
}
