//! A TCP connection under the Noise protocol with a pre-shared key. Each message has a two-byte length prefix.

use std::io::{self, Cursor, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use sha2::{Digest, Sha256};
use snow::{HandshakeState, StatelessTransportState};
use timely::communication::allocator::zero_copy::stream::Stream;

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_MESSAGE_BYTES: usize = u16::MAX as usize;
const TAG_BYTES: usize = 16;
const MISMATCH: &str =
    "the handshake failed; RUNOUT_PEER_SECRET, --peers, --workers and the release must be the same in every process";

#[derive(Clone)]
pub struct Identity {
    key: [u8; 32],
    pub process_index: usize,
    /// The numbers of processes and of workers in each, which all processes must agree on.
    layout: (usize, usize),
    is_peer_lost: Arc<AtomicBool>,
}

impl Identity {
    pub fn new(secret: &[u8], process_index: usize, layout: (usize, usize), is_peer_lost: Arc<AtomicBool>) -> Self {
        Self { key: Sha256::digest(secret).into(), process_index, layout, is_peer_lost }
    }

    fn create_handshake(&self, responder_index: usize) -> Result<HandshakeState, snow::Error> {
        let prologue = format!("runout {} {:?} {responder_index}", env!("CARGO_PKG_VERSION"), self.layout);
        let builder = snow::Builder::new(PROTOCOL.parse()?).psk(0, &self.key)?.prologue(prologue.as_bytes())?;
        if responder_index == self.process_index { builder.build_responder() } else { builder.build_initiator() }
    }
}

pub struct NoiseStream {
    socket: TcpStream,
    /// With the next nonces for reading and for writing, which all clones share.
    transport: Arc<(StatelessTransportState, AtomicU64, AtomicU64)>,
    is_peer_lost: Arc<AtomicBool>,
    ciphertext: Vec<u8>,
    plaintext: Cursor<Vec<u8>>,
}

fn send_message(
    mut socket: &TcpStream,
    buffer: &mut Vec<u8>,
    encode: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>,
) -> io::Result<()> {
    buffer.resize(2 + MAX_MESSAGE_BYTES, 0);
    let length = encode(&mut buffer[2..]).map_err(io::Error::other)?;
    buffer[..2].copy_from_slice(&(length as u16).to_be_bytes());
    socket.write_all(&buffer[..2 + length])
}

/// Returns `None` at the end of the stream.
fn receive_message<'a>(mut socket: &TcpStream, buffer: &'a mut Vec<u8>) -> io::Result<Option<&'a [u8]>> {
    let mut prefix = [0; 2];
    match socket.read_exact(&mut prefix) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        result => result?,
    }
    buffer.resize(u16::from_be_bytes(prefix).into(), 0);
    socket.read_exact(buffer).map(|()| Some(&buffer[..]))
}

impl NoiseStream {
    fn run_handshake(socket: TcpStream, identity: &Identity, responder_index: usize) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let (mut handshake, mut buffer) =
            (identity.create_handshake(responder_index).map_err(io::Error::other)?, Vec::new());
        while !handshake.is_handshake_finished() {
            if handshake.is_my_turn() {
                send_message(&socket, &mut buffer, |message| handshake.write_message(&[], message))?;
            } else {
                let message = receive_message(&socket, &mut buffer)?;
                message
                    .and_then(|message| handshake.read_message(message, &mut []).ok())
                    .ok_or(io::Error::other(MISMATCH))?;
            }
        }
        let transport =
            Arc::new((handshake.into_stateless_transport_mode().map_err(io::Error::other)?, 0.into(), 0.into()));
        Ok(Self { socket, transport, is_peer_lost: Arc::default(), ciphertext: buffer, plaintext: Cursor::default() })
    }

    fn finish_handshake(self, identity: &Identity) -> io::Result<Self> {
        self.socket.set_read_timeout(None).map(|()| Self { is_peer_lost: identity.is_peer_lost.clone(), ..self })
    }

    pub fn initiate_handshake(socket: TcpStream, identity: &Identity, peer_index: usize) -> io::Result<Self> {
        let mut stream = Self::run_handshake(socket, identity, peer_index)?;
        stream.write_all(&(identity.process_index as u64).to_be_bytes())?;
        stream.finish_handshake(identity)
    }

    /// Returns the peer's index. That arrives under the session key, so a recorded handshake cannot be replayed.
    pub fn accept_handshake(socket: TcpStream, identity: &Identity) -> io::Result<(usize, Self)> {
        let (mut stream, mut index) = (Self::run_handshake(socket, identity, identity.process_index)?, [0; 8]);
        stream.read_exact(&mut index)?;
        Ok((u64::from_be_bytes(index) as usize, stream.finish_handshake(identity)?))
    }

    /// Returns false at the end of the stream.
    fn decrypt_next_message(&mut self) -> io::Result<bool> {
        let Some(message) = receive_message(&self.socket, &mut self.ciphertext)? else { return Ok(false) };
        let ((transport, nonce, _), plaintext) = (&*self.transport, self.plaintext.get_mut());
        plaintext.resize(message.len(), 0);
        let length = transport
            .read_message(nonce.fetch_add(1, Ordering::Relaxed), message, plaintext)
            .map_err(io::Error::other)?;
        plaintext.truncate(length);
        self.plaintext.set_position(0);
        Ok(true)
    }
}

impl Read for NoiseStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.plaintext.position() == self.plaintext.get_ref().len() as u64 {
            let result = self.decrypt_next_message();
            if !matches!(result, Ok(true)) {
                self.is_peer_lost.store(true, Ordering::Relaxed);
                return result.map(|_| 0);
            }
        }
        self.plaintext.read(buffer)
    }
}

impl Write for NoiseStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (chunk, (transport, _, nonce)) =
            (&bytes[..bytes.len().min(MAX_MESSAGE_BYTES - TAG_BYTES)], &*self.transport);
        if !chunk.is_empty() {
            send_message(&self.socket, &mut self.ciphertext, |message| {
                transport.write_message(nonce.fetch_add(1, Ordering::Relaxed), chunk, message)
            })
            .inspect_err(|_| self.is_peer_lost.store(true, Ordering::Relaxed))?;
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for NoiseStream {
    fn try_clone(&self) -> io::Result<Self> {
        let (transport, is_peer_lost) = (self.transport.clone(), self.is_peer_lost.clone());
        Ok(Self {
            socket: self.socket.try_clone()?,
            transport,
            is_peer_lost,
            ciphertext: Vec::new(),
            plaintext: Cursor::default(),
        })
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.socket.shutdown(how)
    }
}
