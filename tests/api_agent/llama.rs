//! llama.cpp's own server with SmolLM2-135M, which `.ci/api.sh` installs. The model is slow there, so calls are short.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::rig::{Project, until};
use crate::trial::Ran;

const CONTEXT: &str = "512";

struct Server {
    process: Child,
    project: Project,
    url: String,
}

impl Server {
    fn start(flags: &[&str]) -> Self {
        let installed = std::env::var("PIPE_TEST_LLAMA").expect("PIPE_TEST_LLAMA names what .ci/api.sh installed");
        let project = Project::new();
        let log = project.top.join("server.log");
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let mut command = Command::new(format!("{installed}/server/bin/llama-server"));
        command.args(["--model", &format!("{installed}/model.gguf"), "--host", "127.0.0.1", "--port", &port]);
        command.args(["--ctx-size", CONTEXT, "--parallel", "1", "--threads", "1"]).args(flags).env_clear();
        let process = command.stdout(Stdio::null()).stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
        let server = Self { process, project, url: format!("http://127.0.0.1:{port}") };
        until("the server", || std::fs::read_to_string(&log).unwrap().contains("server is listening"));
        server
    }

    fn ask(&self, signal: &str, settings: Value) -> Ran {
        let mut agent = json!({"kind": "api", "model": "smol", "url": self.url, "temperature": 0, "max_tokens": 40});
        agent.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let stages = json!({"answer": {"attempts": 1, "prompt": "{{ signal }}"}});
        self.project.write("harness.yaml", json!({"agent": agent, "stages": stages}).to_string());
        self.project.pipe(&["run", signal]);
        Ran { run: self.project.pipe(&["show", "last", "--json"]).exits(0).one(), requests: Vec::new() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
#[ignore = "needs the server and the model that .ci/api.sh installs"]
fn a_real_server_replies_counts_and_refuses() {
    let server = Server::start(&[]);
    let question = "What is the capital of France?";
    let run = server.ask(question, json!({"tools": false})).run;
    assert!(run["output"].as_str().unwrap().contains("Paris"), "{run:#}");
    let [input, output] = ["input_tokens", "output_tokens"].map(|count| run[count].as_u64().unwrap());
    assert!((30..60).contains(&input) && (2..40).contains(&output), "{run:#}");

    server.ask(question, json!({"tools": false, "max_tokens": 2})).ended("rejected").says("was cut off");
    server.ask(&"word ".repeat(1000), json!({"tools": false})).ended("error").says("context size (512 tokens)");
    // The model's own template leaves tools out, and the server does not say so.
    server.ask(question, json!({"system": "", "max_tokens": 2})).ended("error").says("`tools: false`");
}

#[test]
#[ignore = "needs the server and the model that .ci/api.sh installs"]
fn a_real_model_calls_a_tool_and_goes_on_after_a_full_context() {
    let server =
        Server::start(&["--chat-template-file", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/llama/tools.jinja")]);
    // Digits take a token each, four times what `pipe` reckons with.
    let hooks = json!({"after": [{"run": "seq 3000"}]});
    let ran = server.ask("Run: ls", json!({"system": "Use your tools.", "max_steps": 2, "hooks": hooks}));
    assert_eq!(ran.events("tool_call")[0]["input"], json!({"command": "ls"}), "{:#}", ran.run);
    assert!(ran.results()[0].contains("add.sh"));
    ran.noted("the server takes 512 tokens at most").noted("compacted");
    // The model gave its second step, whatever that was.
    assert!(ran.run["status"] == "unverified" || ran.run["reason"].to_string().contains("max_steps"), "{:#}", ran.run);
}
