//! Sweeps, and their pictures.

use std::{fs, path::Path, process::Command};

use crate::{
    assert_fails, bench,
    mock::{Fault, Mock},
    stored,
};

/// Each step has room for 10 batches of 4 records.
const SWEEP: &str = "sweep --partitions 2 --connections 1 --record-size 100 --batch-size 510 \
                     --step-bytes 5100 --duration 600";

/// The picture, or what was written to standard error.
fn plot(directory: &Path, sweeps: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bobbin"));
    command.args(["bench", "plot", "--plot", "all.svg"]);
    let output = command.args(sweeps).current_dir(directory).output();
    match output.unwrap() {
        done if done.status.success() => Ok(fs::read_to_string(directory.join("all.svg")).unwrap()),
        failed => Err(String::from_utf8(failed.stderr).unwrap()),
    }
}

#[test]
fn a_sweep_bounds_its_steps_at_shares_of_the_top_rate_and_leaves_no_records() {
    let (mock, picture) = (
        Mock::start(Fault::None),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let sweep = format!("{SWEEP} --plot {}", picture.path().display());
    let results = bench(&mock.address, &sweep).unwrap();

    let top = results["top"]["produce"]["records_per_second"].as_f64();
    let steps = results["steps"].as_array().unwrap();
    assert_eq!(steps.len(), 7);
    assert!((steps[2]["rate"].as_f64().unwrap() - top.unwrap() / 2.0).abs() <= 1.0);
    assert!(steps.iter().all(|step| step["verified_records"] == 40));
    assert!(stored(&mock).is_empty());
    let svg = fs::read_to_string(picture.path()).unwrap();
    assert_eq!(svg.matches("<circle").count(), 6 * 7 + 1);
}

#[test]
fn a_sweep_deletes_its_own_topic_after_a_failure_and_never_another() {
    let mock = Mock::start(Fault::Refuse);
    assert_fails(&mock.address, &format!("{SWEEP} --rates 2000"), "error 56");
    assert!(stored(&mock).is_empty());

    let mock = Mock::start(Fault::None);
    bench(&mock.address, "produce --partitions 2 --records 1").unwrap();
    bench(&mock.address, &format!("{SWEEP} --rates 2000,4000")).unwrap();
    assert_eq!(stored(&mock).concat().len(), 1 + 2 * 10);
}

#[test]
fn saved_sweeps_share_a_picture_in_which_labels_stay_text() {
    let (mock, home) = (Mock::start(Fault::None), tempfile::tempdir().unwrap());
    let mut results = bench(&mock.address, &format!("{SWEEP} --rates 4000,2000")).unwrap();
    let save = |name, text: String| fs::write(home.path().join(name), text).unwrap();
    save("a.json", results.to_string());
    save(
        "b.json",
        format!("\u{feff}{results:#}").replace('\n', "\r\n"),
    );
    save("run.json", results["steps"][0].to_string());
    results["version"] = 2.into();
    save("new.json", results.to_string());

    let svg = plot(home.path(), &["<b>&\x01=a.json", "flush.messages=1=b.json"]).unwrap();
    assert!(svg.contains("&lt;b&gt;&amp;\\u{1}") && svg.contains("flush.messages=1"));
    assert_eq!(svg.matches("<circle").count(), 2 * (6 * 2 + 1));
    for (sweep, cause) in [
        ("a.json", "expected LABEL=FILE"),
        ("x=none.json", "No such file"),
        (
            "x=run.json",
            "not the JSON of a finished `bobbin bench sweep`",
        ),
        ("x=new.json", "it has version 2"),
    ] {
        let message = plot(home.path(), &[sweep]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
