//! JSON messages, with the field paths and encodings that the fleet file gives.

use std::collections::BTreeMap;
use std::ops::Range;

use base64::Engine;
use runout_fleet::{Block, Body, Event, MessageFormat, Packing, StringEnum, Time, TimeUnit};
use serde_json::value::RawValue;

use super::outline::Outline;
use super::{Decoded, MAX_NESTING, MessageDecoder, Router};

/// 1973 to 2173. An epoch count lies in this range in at most one unit.
const UNAMBIGUOUS_TIMES: Range<Time> = Time(100_000_000_000_000)..Time(6_400_000_000_000_000);
/// 2015 to 2050. A count that lies in this range in another unit than the configured one is in that unit.
const RECENT_TIMES: Range<Time> = Time(1_420_070_400_000_000)..Time(2_524_608_000_000_000);

/// An object whose values are parsed only when they are asked for.
struct Object<'a>(BTreeMap<String, &'a str>);

impl<'a> Object<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        let outline = Outline::new(text);
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(&outline.text)
            .map_err(|error| format!("not a JSON object or an Arrow IPC stream: {error:.200}"))?;
        Ok(Self(members.into_iter().map(|(key, value)| (key, outline.get_original(value))).collect()))
    }

    /// The JSON text at a dotted path, which may be `null`.
    fn find_raw(&self, path: &str) -> Option<&'a str> {
        self.0.get(path).copied().or_else(|| {
            let mut steps = path.split('.');
            steps.next().and_then(|first| self.0.get(first)).and_then(|value| {
                steps.try_fold(*value, |inner, step| match step.parse::<usize>() {
                    Ok(index) if inner.starts_with('[') => split_list(inner).ok()?.get(index).copied(),
                    _ => Self::parse(inner).ok()?.find_raw(step),
                })
            })
        })
    }

    fn get(&self, path: &str) -> Option<&'a str> {
        self.find_raw(path).filter(|text| *text != "null")
    }

    /// A string's content, or a number as it is written. Empty if missing.
    fn get_text(&self, path: &str) -> String {
        self.get(path).map(|raw| serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned())).unwrap_or_default()
    }

    fn get_number(&self, path: &str) -> Result<Option<f64>, String> {
        self.get(path)
            .map(|raw| parse_number(raw).ok_or_else(|| format!("`{path}` is {raw:.40}, which is not a number")))
            .transpose()
    }

    /// Without `unit`, the magnitude of a numeric time determines it.
    fn get_time(&self, path: &str, unit: Option<TimeUnit>) -> Result<Option<Time>, String> {
        let Some(text) = self.get(path).map(|_| self.get_text(path)) else { return Ok(None) };
        let Some(count) = text.parse::<f64>().ok().filter(|count| count.is_finite()) else {
            // With no zone it is UTC, as in an archive.
            return text.parse().or_else(|error| format!("{text:.60}Z").parse().map_err(|_| error)).map(Some);
        };
        let to_time = |unit: TimeUnit| match text.parse::<i64>() {
            Ok(nanoseconds) if unit == TimeUnit::Nanoseconds => Time(nanoseconds / 1000),
            _ => Time((count * unit.to_microseconds()).round() as i64),
        };
        let find_unit =
            |range: Range<Time>| TimeUnit::VARIANTS.iter().copied().find(|unit| range.contains(&to_time(*unit)));
        match unit {
            None => find_unit(UNAMBIGUOUS_TIMES)
                .map(|unit| Some(to_time(unit)))
                .ok_or_else(|| format!("`{path}` is {text:.40}, which is no epoch time from 1973 to 2173 in any unit")),
            Some(unit) => match find_unit(RECENT_TIMES).filter(|likely| *likely != unit) {
                Some(likely) => Err(format!(
                    "`{path}` is {text:.40}, which is {} in {unit}; set time_unit = \"{likely}\" under [messages]",
                    to_time(unit)
                )),
                None => Ok(Some(to_time(unit))),
            },
        }
    }
}

fn split_list(list: &str) -> serde_json::Result<Vec<&str>> {
    let outline = Outline::new(list);
    let items: Vec<&RawValue> = serde_json::from_str(&outline.text)?;
    Ok(items.into_iter().map(|item| outline.get_original(item)).collect())
}

/// Gateways also send numbers as strings, switches as booleans, and a lost sample as null.
fn parse_number<T: std::str::FromStr + From<f32>>(raw: &str) -> Option<T> {
    raw.parse().ok().or_else(|| match raw.trim() {
        "null" => Some(f32::NAN.into()),
        "true" => Some(1.0.into()),
        "false" => Some(0.0.into()),
        text => text.trim_matches('"').parse().ok(),
    })
}

fn unpack_samples(text: &str, packing: Option<Packing>) -> Result<Vec<f32>, String> {
    fn convert_each<const N: usize>(bytes: &[u8], sample: fn([u8; N]) -> f32) -> Result<Vec<f32>, String> {
        match bytes.as_chunks() {
            (whole, []) => Ok(whole.iter().copied().map(sample).collect()),
            _ => Err(format!("the packed samples are {} bytes, which is no multiple of {N}", bytes.len())),
        }
    }
    let packing = packing.ok_or("the samples are a string; set `packing` under [messages] in the fleet file")?;
    let bytes = base64::prelude::BASE64_STANDARD
        .decode(text)
        .map_err(|error| format!("the samples are not base64: {error}"))?;
    match packing {
        Packing::Int16Le => convert_each(&bytes, |pair| i16::from_le_bytes(pair).into()),
        Packing::Int16Be => convert_each(&bytes, |pair| i16::from_be_bytes(pair).into()),
        Packing::Float32Le => convert_each(&bytes, f32::from_le_bytes),
        Packing::Float32Be => convert_each(&bytes, f32::from_be_bytes),
    }
}

/// The number that a list starts with and its length, if it is bare and more follow.
fn parse_plain_sample(list: &[u8]) -> Option<(f32, usize)> {
    // A branch on the sign of a vibration would be mispredicted half the time, as would one on fitting an f32 exactly.
    let sign = usize::from(list[0] == b'-');
    let (magnitude, digits) = lexical_core::parse_partial::<f64>(&list[sign..]).ok()?;
    let bare = list.get(sign + digits) == Some(&b',') && list[sign].is_ascii_digit();
    bare.then(|| (f32::from_bits((magnitude as f32).to_bits() | (sign as u32) << 31), sign + digits))
}

fn parse_samples(raw: &str, packing: Option<Packing>) -> Result<Vec<f32>, String> {
    let Some(list) = raw.strip_prefix('[').and_then(|list| list.strip_suffix(']')) else {
        let text = serde_json::from_str::<String>(raw).map_err(|_| "the samples are neither a list nor a string")?;
        return unpack_samples(&text, packing);
    };
    let (mut rest, mut samples) =
        (list.trim(), Vec::with_capacity(memchr::memchr_iter(b',', list.as_bytes()).count() + 1));
    while !rest.is_empty() {
        let (sample, length) = match parse_plain_sample(rest.as_bytes()) {
            Some(found) => found,
            None => {
                let item = rest.split(',').next().unwrap_or_default();
                let to_reason = || format!("sample {} is `{:.40}`, which is not a number", samples.len(), item.trim());
                (parse_number(item.trim()).ok_or_else(to_reason)?, item.len())
            }
        };
        samples.push(sample);
        rest = rest.get(length + 1..).unwrap_or_default().trim_ascii_start();
    }
    Ok(samples)
}

/// The body at `path`, and how long after the message's time it starts.
fn parse_body(message: &Object, path: &str, format: &MessageFormat, waveform: bool) -> Result<(Body, f64), String> {
    let (raw, scale) = (message.find_raw(path).unwrap_or("null"), message.get_number(&format.scale)?);
    if !waveform {
        let value: f64 = parse_number(raw).ok_or_else(|| format!("`{path}` is {raw:.40}, which is not a number"))?;
        return Ok((Body::Reading(value * scale.unwrap_or(1.0)), 0.0));
    }
    let rate_hz = message.get_number(&format.sample_rate)?.or(format.sample_rate_hz);
    let rate_hz = rate_hz
        .ok_or_else(|| format!("`{}` is missing, and [messages] gives no `sample_rate_hz`", format.sample_rate))?;
    let (mut samples, gain) = (parse_samples(raw, format.packing)?, scale.unwrap_or(format.sample_scale) as f32);
    samples.iter_mut().for_each(|sample| *sample *= gain);
    let delay = message.get_number(&format.sample_offset)?.unwrap_or(0.0) / rate_hz;
    Ok((Body::Block(Block { rate_hz, rpm: message.get_number(&format.rpm)?, samples }), delay))
}

fn decode_row(router: &mut Router, text: &str) -> Result<(), String> {
    let (message, format) = (Object::parse(text)?, &router.fleet.messages);
    let (device, tag) = (message.get_text(&format.asset), message.get_text(&format.channel));
    let present = format.channels.iter().filter(|(_, path)| message.find_raw(path).is_some());
    let mut parts: Vec<_> = present.map(|(tag, path)| (tag.as_str(), path.as_str())).collect();
    if parts.is_empty() {
        parts.push((&tag, if message.get(&format.samples).is_some() { &format.samples } else { &format.value }));
    }
    for (tag, path) in parts {
        if !router.is_known(&device, tag) {
            if format.ignore_unknown {
                router.decoded.push(Decoded::Ignored);
            } else {
                router.reject_row(&device, router.fleet.describe_unknown_channel(&device, tag), text.into());
            }
            continue;
        }
        let raw = message
            .find_raw(path)
            .ok_or_else(|| format!("the message has neither `{}` nor `{}`", format.samples, format.value))?;
        let packed = raw.starts_with('"') && parse_number::<f64>(raw).is_none() && format.packing.is_some();
        let (body, delay) =
            parse_body(&message, path, format, path == format.samples || raw.starts_with('[') || packed)?;
        let time = message.get_time(&format.time, Some(format.time_unit))?;
        router.route_row(&device, tag, time.map(|time| time.add_seconds(delay)), body);
    }
    Ok(())
}

fn is_too_deep(text: &str) -> bool {
    let mut state = (0usize, false, false);
    let exceeds_depth = |byte| {
        let (depth, quoted, escaped) = &mut state;
        match byte {
            _ if *escaped => *escaped = false,
            b'\\' => *escaped = *quoted,
            b'"' => *quoted = !*quoted,
            b'[' | b'{' if !*quoted => *depth += 1,
            b']' | b'}' if !*quoted => *depth = depth.saturating_sub(1),
            _ => {}
        }
        *depth > MAX_NESTING
    };
    // Searching for brackets is far quicker than following them, and most messages have only a few.
    memchr::memchr2_iter(b'[', b'{', text.as_bytes()).nth(MAX_NESTING).is_some() && text.bytes().any(exceeds_depth)
}

fn check_text(payload: &[u8]) -> Result<&str, String> {
    let text = str::from_utf8(payload).map_err(|_| "neither UTF-8 JSON nor an Arrow IPC stream")?;
    if is_too_deep(text) {
        return Err(format!("the JSON is nested more than {MAX_NESTING} deep"));
    }
    Ok(text.trim_start_matches('\u{feff}').trim())
}

pub struct JsonDecoder;

impl MessageDecoder for JsonDecoder {
    fn accepts_payload(&self, _: &[u8]) -> bool {
        true
    }

    /// Takes one object, or a list of them.
    fn decode_rows(&self, router: &mut Router, payload: &[u8]) -> Result<(), String> {
        let text = check_text(payload)?;
        if !text.starts_with('[') {
            return decode_row(router, text);
        }
        let rows = split_list(text).map_err(|error| format!("not a JSON list: {error}"))?;
        if !(1..=super::MAX_MESSAGE_ROWS).contains(&rows.len()) {
            return Err(format!("a list has from 1 to {} rows", super::MAX_MESSAGE_ROWS));
        }
        for text in rows {
            let previous_count = router.decoded.len();
            if let Err(reason) = decode_row(router, text) {
                router.decoded.truncate(previous_count);
                router.reject_row("", reason, text.into());
            }
        }
        Ok(())
    }
}

pub fn parse_event(payload: &[u8]) -> Result<Event, String> {
    let message = Object::parse(check_text(payload)?)?;
    let optional = |path| Some(message.get_text(path)).filter(|text| !text.is_empty());
    let time = |path| optional(path).map_or(Ok(None), |_| message.get_time(path, None));
    Ok(Event {
        asset: message.get_text("asset").into(),
        time: time("time")?.ok_or("`time` is missing")?,
        event: message.get_text("event").parse().map_err(|error| format!("`event`: {error:.300}"))?,
        component: optional("component").map(Into::into),
        mechanism: optional("mechanism")
            .map(|word| word.parse())
            .transpose()
            .map_err(|error| format!("`mechanism`: {error:.300}"))?,
        until: time("until")?,
    })
}
