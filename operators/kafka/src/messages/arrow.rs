//! Arrow IPC streams with the columns of an archive.

use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use runout_storage::ColumnNames;
use runout_storage::batch::{BatchColumns, SensorRow, build_sensor_batch};

use super::{MAX_MESSAGE_ROWS, MessageDecoder, Router};

const CONTINUATION_MARKER: [u8; 4] = [0xff; 4];

pub struct ArrowDecoder;

impl MessageDecoder for ArrowDecoder {
    fn accepts_payload(&self, payload: &[u8]) -> bool {
        payload.starts_with(&CONTINUATION_MARKER)
    }

    fn decode_rows(&self, router: &mut Router, payload: &[u8]) -> Result<(), String> {
        let to_reason = |error| format!("not a whole, uncompressed Arrow IPC stream: {error}");
        let (mut decoder, mut buffer, mut row_count) = (StreamDecoder::new(), Buffer::from(payload), 0usize);
        while let Some(batch) = decoder.decode(&mut buffer).map_err(to_reason)? {
            row_count = row_count.saturating_add(batch.num_rows());
            if row_count > MAX_MESSAGE_ROWS {
                return Err(format!("the message has more than {MAX_MESSAGE_ROWS} rows"));
            }
            let columns = BatchColumns { batch: &batch, names: &ColumnNames::default(), partition_values: &[] };
            let (keys, bodies) = (columns.read_keys()?, columns.read_bodies()?);
            for row in 0..batch.num_rows() {
                let (device, tag, time) = keys.get(row);
                router.route_row(device, tag, time, bodies.get(row));
            }
        }
        decoder.finish().map_err(to_reason)
    }
}

pub fn encode_arrow(rows: &[SensorRow]) -> Vec<u8> {
    let batch = build_sensor_batch(rows);
    let result = StreamWriter::try_new(Vec::new(), batch.schema_ref()).and_then(|mut writer| {
        writer.write(&batch)?;
        writer.into_inner()
    });
    result.expect("writing to memory does not fail")
}
