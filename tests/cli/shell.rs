//! Runs the binary as a script would.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use crate::node::{Node, PORT};

pub struct Run(pub Command);

/// The words are separated by spaces.
pub fn bobbin(words: &str) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bobbin"));
    command.args(words.split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    Run(command)
}

impl Node {
    pub fn address(&self) -> String {
        format!("{}:{PORT}", self.host)
    }

    pub fn run(&self, words: &str) -> Run {
        bobbin(words).arg("--bootstrap-server").arg(self.address())
    }
}

/// Two cores, so that a command has to ask several brokers.
pub fn node(settings: &[&str]) -> Node {
    let mut node = Node::new(2);
    node.set("offsets.topic.num.partitions=4");
    settings.iter().for_each(|setting| _ = node.set(setting));
    node.start();
    node
}

impl Run {
    pub fn arg(mut self, word: impl AsRef<std::ffi::OsStr>) -> Self {
        self.0.arg(word);
        self
    }

    pub fn fed(mut self, input: &[u8]) -> Output {
        let mut child = self.0.stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A command that fails need not read it all.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        })
    }

    /// Standard output and standard error.
    #[track_caller]
    pub fn ends(self, status: i32) -> (String, String) {
        ended(self.fed(b""), status)
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.ends(0).0
    }

    #[track_caller]
    pub fn fails(self, cause: &str) {
        let (_, message) = self.ends(1);
        assert!(message.contains(cause), "{message}");
    }

    /// What the JSON has under `name`.
    #[track_caller]
    pub fn json(self, name: &str) -> Value {
        let mut all: Value = serde_json::from_str(&self.arg("--json").ok()).unwrap();
        assert_eq!(all["version"], 1);
        all[name].take()
    }

    /// Each line, with single spaces between its cells.
    #[track_caller]
    pub fn rows(self) -> Vec<String> {
        let row = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        self.ok().lines().map(row).collect()
    }

    /// Nobody reads its output.
    #[track_caller]
    pub fn ends_quietly_on_a_closed_pipe(mut self) {
        self.0.stdout(std::io::pipe().unwrap().1);
        assert_eq!(self.ends(0).1, "");
    }
}

#[track_caller]
pub fn ended(output: Output, status: i32) -> (String, String) {
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{out}{error}");
    (out, error)
}
