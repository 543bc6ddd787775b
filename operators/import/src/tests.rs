use runout_fleet::{Block, Body};

use super::*;

fn import_bytes(name: &str, bytes: impl AsRef<[u8]>, options: &ImportOptions) -> Result<Vec<SensorRow>> {
    let directory = tempfile::tempdir().unwrap();
    let files = [directory.path().join(name)];
    std::fs::write(&files[0], bytes).unwrap();
    import_files(&files, options).next().unwrap()
}

fn create_options() -> ImportOptions {
    ImportOptions { asset: Some("p1".into()), start: Some("2026-03-01 08:00".into()), ..ImportOptions::default() }
}

fn get_block(row: &SensorRow) -> &Block {
    if let Body::Block(block) = &row.body { block } else { panic!("expected a block") }
}

#[test]
fn waveform_rows_are_independent_of_text_dialect() {
    let options = ImportOptions { sample_rate_hz: Some(1000.0), ..create_options() };
    let expected = import_bytes("a.csv", "x,y\n0.5,-1.25\n1.5,2\n3,4\n", &options).unwrap();
    assert_eq!((&*expected[1].channel, &get_block(&expected[1]).samples[..]), ("y", &[-1.25, 2.0, 4.0][..]));
    for text in [
        "\u{feff}Pump 1, export\r\n\r\nx;y\r\n0,5;-1,25\r\n1,5;2\r\n;\r\n3;4\r\n",
        "Rate\t1000\nx\ty\n[g]\t[g]\n0.5\t-1.25\n1.5\t2\n3\t4",
        "x     y\n 0.5  -1.25\n 1.5   2\n 3     4\n",
        "x,y\ng,mm/s\n0.5,-1.25\n1.5,2\n3,4\n",
        "x,y,\n\"0,5\",\"-1,25\",\n\"1,5\",2,\n3,4,\n",
    ] {
        assert_eq!(import_bytes("a.csv", text, &options).unwrap(), expected, "{text}");
    }
}

#[test]
fn pandas_numbered_header_is_not_read_as_samples() {
    let options = ImportOptions { sample_rate_hz: Some(1000.0), columns: vec!["0=x".into()], ..create_options() };
    for text in ["0,1\n0.5,-1.25\n1.5,2.0\n", ",0\n0,0.5\n1,1.5\n"] {
        assert_eq!(get_block(&import_bytes("a.csv", text, &options).unwrap()[0]).samples, [0.5, 1.5], "{text}");
    }
}

#[test]
fn long_and_wide_historian_exports_give_same_rows() {
    let options = ImportOptions { time_zone: Some(Tz::Europe__Berlin), ..create_options() };
    let wide =
        import_bytes("a.csv", "Timestamp,oil,load\n2026-03-01 09:00,61.5,3\n2026-03-01 10:00,,4\n", &options).unwrap();
    let long = "Tag;Date;Time;Value;Quality\noil;01.03.2026;09:00;61,5;Good\nload;01.03.2026;09:00;3;Good\nload;01.03.2026;10:00;4;Good\n";
    assert_eq!(import_bytes("a.csv", long, &options).unwrap(), wide);
    assert_eq!(
        (wide.len(), wide[0].time.to_string(), &wide[0].body),
        (3, "2026-03-01T08:00:00Z".into(), &Body::Reading(61.5))
    );
}

#[test]
fn seconds_column_gives_rate_and_file_name_gives_time() {
    let text: String = (0..200).map(|index| format!("{:.4} {index}\n", f64::from(index) / 2000.0)).collect();
    let options = ImportOptions {
        columns: vec!["seconds".into(), "x".into()],
        name_format: Some("%Y.%m.%d.%H.%M".into()),
        ..create_options()
    };
    let rows = import_bytes("pump_2026.02.17.23.52.txt", text, &options).unwrap();
    assert_eq!(
        (rows[0].time.to_string(), get_block(&rows[0]).rate_hz.round()),
        ("2026-02-17T23:52:00Z".into(), 2000.0)
    );
}

#[test]
fn wav_header_gives_sample_rate() {
    let mut bytes = std::io::Cursor::new(Vec::new());
    let spec =
        hound::WavSpec { channels: 2, sample_rate: 8000, bits_per_sample: 16, sample_format: hound::SampleFormat::Int };
    let mut writer = hound::WavWriter::new(&mut bytes, spec).unwrap();
    [16384, 0, -8192, 0].into_iter().for_each(|sample: i16| writer.write_sample(sample).unwrap());
    writer.finalize().unwrap();
    let options = ImportOptions { columns: vec!["de".into(), "-".into()], scale: Some(10.0), ..create_options() };
    let rows = import_bytes("a.WAV", bytes.into_inner(), &options).unwrap();
    assert_eq!(
        (rows.len(), get_block(&rows[0]).rate_hz, &get_block(&rows[0]).samples[..]),
        (1, 8000.0, &[5.0, -2.5][..])
    );
}

#[test]
fn missing_or_ambiguous_input_error_names_cause() {
    for (text, expected) in [
        ("x\n1\n2\n", "sample rate is unknown"),
        ("Acceleration, g\n0,51\n-0,25\n", "--decimal comma"),
        ("time (Europe/Berlin),oil\n2026-03-01,5\n", "--time-zone Europe/Berlin"),
        ("machine,tag,time,value\nA,oil,2026-03-01,5\nB,oil,2026-03-01,6\n", "another value"),
        ("1,2\n3,4\n", "no header"),
        ("time;oil\n2026-03-01;1,234\n", "line 2: `1,234` could have a decimal mark"),
        ("time,oil\n2026-03-01,about 5\n2026-03-02,6\n2026-03-03,7\n", "line 2: `about 5` is not a number"),
        ("0.5,oops\n1.5,2\n2.5,3\n", "no header"),
        ("time,oil\n01/02/2026,5\n", "day or the month first; write it as 2026-03-01, or use --date-order"),
        ("time,oil\n2026-03-01,5\n2026-03-02,hot\n", "line 3: `hot` is not a number; to skip column 2"),
    ] {
        let message = import_bytes("a.csv", text, &create_options()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn bad_quality_rows_are_skipped_and_repeated_hour_is_kept() {
    let options = ImportOptions { time_zone: Some(Tz::Europe__Berlin), ..create_options() };
    let rows = ["01:00,1,Good", "01:10,Bad,Good", "01:20,0,Bad", "02:00,2,Good", "02:00,3,Good", "03:00,4,Good"];
    let text = format!("Tag,Timestamp,Value,Quality\n{}", rows.map(|row| format!("oil,2026-10-25 {row}\n")).concat());
    let sensor_rows = import_bytes("a.csv", text, &options).unwrap();
    assert_eq!(
        sensor_rows.iter().map(|row| row.time.hours_since(sensor_rows[0].time)).collect::<Vec<_>>(),
        [0.0, 1.0, 2.0, 3.0]
    );
}

#[test]
fn time_column_unit_and_stated_decimal_mark_are_applied() {
    let text: String = (0..200).map(|index| format!("{index};1.250\n")).collect();
    let rows = import_bytes(
        "a.csv",
        format!("Time (ms);x\n{text}"),
        &ImportOptions { decimal: Some(DecimalMark::Point), ..create_options() },
    )
    .unwrap();
    assert_eq!((get_block(&rows[0]).rate_hz.round(), get_block(&rows[0]).samples[0]), (1000.0, 1.25));
}

#[test]
fn extension_selects_importer_and_defaults_to_text() {
    let options = ImportOptions { sample_rate_hz: Some(1000.0), ..create_options() };
    assert!(import_bytes("a.dat", "x\n0.5\n1.5\n", &options).is_ok());
    for (name, expected) in
        [("a.XLSX", "workbooks cannot be read"), ("a.wav", "not a readable WAV"), ("a.mat", "not a MAT file")]
    {
        let message = import_bytes(name, "x\n0.5\n1.5\n", &options).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
