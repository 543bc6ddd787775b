//! Sensor and event messages: JSON as gateways send it, and Arrow IPC streams.

mod arrow;
mod json;
mod outline;
#[cfg(test)]
mod tests;

use runout_fleet::{Body, Channel, Event, Fleet, Origin, Record, Reject, Time};

pub use arrow::encode_arrow;

pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
pub const MAX_MESSAGE_ROWS: usize = 1 << 20;
pub const MAX_NESTING: usize = 32;
/// What is kept of a message that is over the limit.
const OVERSIZE_PREFIX_BYTES: usize = 1 << 16;

/// The first that accepts a message decodes it.
const DECODERS: [&dyn MessageDecoder; 2] = [&arrow::ArrowDecoder, &json::JsonDecoder];

/// One format of sensor messages.
trait MessageDecoder {
    /// Whether `payload` is meant to be in this format.
    fn accepts_payload(&self, payload: &[u8]) -> bool;

    /// Passes each row to `router`. The error is the reason for rejecting the whole message.
    fn decode_rows(&self, router: &mut Router, payload: &[u8]) -> Result<(), String>;
}

#[derive(Debug, PartialEq)]
pub enum Decoded {
    Record(Record),
    Rejected(Reject),
    /// A row of an unknown asset or channel, with `ignore_unknown` set.
    Ignored,
}

/// Routes a message's rows to their channels.
struct Router<'a> {
    fleet: &'a Fleet,
    origin: &'a Origin,
    now: Time,
    decoded: Vec<Decoded>,
}

impl Router<'_> {
    fn is_known(&self, device: &str, tag: &str) -> bool {
        self.fleet.find_routed_channels(device, tag).is_some() || self.fleet.find_channel(device, tag).is_some()
    }

    fn reject_row(&mut self, device: &str, reason: String, bytes: Vec<u8>) {
        let asset = Some(device).filter(|device| !device.is_empty()).map(|device| format!("{device:.200}").into());
        self.decoded.push(Decoded::Rejected(Reject::new(self.origin.clone(), asset, reason, bytes)));
    }

    fn route_row(&mut self, device: &str, tag: &str, time: Option<Time>, body: Body) {
        let named_channel = self.fleet.find_channel(device, tag);
        let channels = self.fleet.find_routed_channels(device, tag).unwrap_or(named_channel.as_slice());
        let find_reason = |channel: &Channel| match time {
            Some(time) => body.find_rejection_reason(self.fleet, *channel, time, self.now),
            None => Some("`time` is missing or unreadable".to_owned()),
        };
        if channels.is_empty() && self.fleet.messages.ignore_unknown {
            return self.decoded.push(Decoded::Ignored);
        }
        let unknown = channels.is_empty().then(|| self.fleet.describe_unknown_channel(device, tag));
        match (unknown.or_else(|| channels.iter().find_map(find_reason)), time) {
            (Some(reason), _) => self.reject_row(device, reason, body.to_json(device, tag, time)),
            (None, time) => {
                for (&Channel { asset, sensor }, body) in channels.iter().zip(std::iter::repeat_n(body, channels.len()))
                {
                    let (time, origin) = (time.unwrap_or_default(), self.origin.clone());
                    self.decoded.push(Decoded::Record(Record { asset, sensor, time, body, origin }));
                }
            }
        }
    }
}

/// Any payload gives records and rejects. A message that cannot be decoded to its end is rejected whole.
pub fn decode_message(fleet: &Fleet, origin: &Origin, payload: &[u8], now: Time) -> Vec<Decoded> {
    let reject_message =
        |reason, bytes: &[u8]| vec![Decoded::Rejected(Reject::new(origin.clone(), None, reason, bytes.to_vec()))];
    if payload.len() > MAX_MESSAGE_BYTES {
        let reason = format!("the message is over {MAX_MESSAGE_BYTES} bytes; only its start is kept here");
        return reject_message(reason, &payload[..OVERSIZE_PREFIX_BYTES]);
    }
    let mut router = Router { fleet, origin, now, decoded: Vec::new() };
    let decoder = DECODERS.iter().find(|decoder| decoder.accepts_payload(payload)).expect("JSON accepts every payload");
    // The Arrow reader asserts on some malformed offsets instead of returning an error.
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| decoder.decode_rows(&mut router, payload)));
    let result = result.unwrap_or_else(|_| Err("the message is malformed, and its decoder panicked".to_owned()));
    result.map_or_else(|reason| reject_message(reason, payload), |()| router.decoded)
}

pub fn decode_event(fleet: &Fleet, origin: Origin, payload: &[u8]) -> Result<Event, Reject> {
    let event = json::parse_event(payload).and_then(|event| event.find_rejection_reason(fleet).map_or(Ok(event), Err));
    event.map_err(|reason| Reject::new(origin, None, reason, payload[..payload.len().min(MAX_MESSAGE_BYTES)].to_vec()))
}
