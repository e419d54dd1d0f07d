//! What a user's debug build costs.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::medians;
use crate::table::Row;

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const TOKIO: &str = r#"tokio = { version = "1", features = ["macros", "rt-multi-thread"] }"#;
const AGENTS: usize = 50;
const REBUILDS: usize = 5;

pub fn cold_rows() -> Vec<Row> {
    let ours =
        Crate::new("hello", &agent_core(true)).build(include_str!("../../programs/hello.rs"));
    let bare = Crate::new("hello-bare", &agent_core(false))
        .build(include_str!("../../programs/hello_bare.rs"));
    let rig = Crate::new("hello-rig", r#"rig = "=0.46.0""#)
        .build(include_str!("../../programs/hello_rig.rs"));
    vec![
        Row::new("Cold build of a hello agent", "crates", ours.crates)
            .rig(rig.crates)
            .at_most(115.0),
        Row::new("Cold build of a hello agent", "CPU s", ours.seconds)
            .rig(rig.seconds)
            .below_peers(1.5),
        Row::new("Cold build with no feature", "crates", bare.crates).at_most(45.0),
        Row::new("Cold build with no feature", "CPU s", bare.seconds),
    ]
}

pub fn rebuild_rows() -> Vec<Row> {
    let serde = "serde = { version = \"1\", features = [\"derive\"] }\nschemars = \"1\"";
    let user = Crate::new("fifty", &format!("{}\n{serde}", agent_core(false)));
    let forms = [
        ("macro", include_str!("../../programs/macro.rs")),
        ("builder", include_str!("../../programs/builder.rs")),
    ];
    fs::create_dir(user.0.join("src/bin")).unwrap();
    user.build("fn main() {}");
    let cases = [("one prompt edited", "1"), ("not incremental", "0")];
    let rows = |(case, incremental): (&str, &str)| {
        let [mut with_macro, mut with_builder] = forms.map(|(form, agent)| {
            let (user, mut edits) = (&user, 0);
            let mut rebuild = move || {
                edits += 1;
                fs::write(
                    user.0.join(format!("src/bin/{form}.rs")),
                    many(agent, edits),
                )
                .unwrap();
                Build::of(
                    user.cargo("build")
                        .args(["--bin", form])
                        .env("CARGO_INCREMENTAL", incremental),
                )
                .seconds
            };
            rebuild();
            rebuild
        });
        let [with_macro, with_builder] =
            medians((0..REBUILDS).map(|_| [with_macro(), with_builder()]));
        [
            Row::new(
                format!("Rebuild of 50 `agent!` blocks, {case}"),
                "CPU s",
                with_macro,
            )
            .must_be(
                "within 1.5 times the builder's",
                with_macro <= 1.5 * with_builder,
            ),
            Row::new("The same, written with the builder", "CPU s", with_builder),
        ]
    };
    cases.into_iter().flat_map(rows).collect()
}

fn agent_core(default_features: bool) -> String {
    let path = Path::new(HERE).join("../agent-core");
    format!("agent-core = {{ path = {path:?}, default-features = {default_features} }}")
}

/// A program that holds the module `agent` many times over. The first copy has a prompt that
/// changes with `edit`.
fn many(agent: &str, edit: usize) -> String {
    let prompt = |place| {
        format!(
            "Prompt {:03}.",
            if place == 0 { AGENTS + edit } else { place }
        )
    };
    let module = |place| {
        format!(
            "mod agent{place} {{\n{}}}\n",
            agent.replace("PROMPT", &prompt(place))
        )
    };
    let modules: String = (0..AGENTS).map(module).collect();
    let runs: String = (0..AGENTS)
        .map(|place| format!("let _ = agent{place}::make().run(String::new()).await;\n"))
        .collect();
    format!("{modules}#[tokio::main]\nasync fn main() {{\n{runs}}}\n")
}

/// A user's crate, with nothing built and everything downloaded.
struct Crate(PathBuf);

impl Crate {
    fn new(name: &str, dependencies: &str) -> Self {
        let user = Self(Path::new(HERE).join("target/users").join(name));
        if user.0.exists() {
            fs::remove_dir_all(&user.0).unwrap();
        }
        fs::create_dir_all(user.0.join("src")).unwrap();
        let package = format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n[workspace]");
        fs::write(
            user.0.join("Cargo.toml"),
            format!("{package}\n[dependencies]\n{TOKIO}\n{dependencies}\n"),
        )
        .unwrap();
        fs::write(user.0.join("src/main.rs"), "").unwrap();
        // The same versions as the other rows.
        fs::copy(
            Path::new(HERE).join("Cargo.lock"),
            user.0.join("Cargo.lock"),
        )
        .unwrap();
        assert!(user.cargo("fetch").status().unwrap().success());
        user
    }

    fn cargo(&self, action: &str) -> Command {
        let mut cargo = Command::new("cargo");
        cargo
            .args([action, "--quiet"])
            .current_dir(&self.0)
            .stderr(Stdio::inherit());
        // A shared target folder or a compiler cache would make a cold build warm.
        cargo
            .env("CARGO_TARGET_DIR", self.0.join("target"))
            .env("RUSTC_WRAPPER", "");
        cargo
    }

    fn build(&self, main: &str) -> Build {
        fs::write(self.0.join("src/main.rs"), main).unwrap();
        Build::of(&mut self.cargo("build"))
    }
}

struct Build {
    /// Not counting the user's own.
    crates: f64,
    seconds: f64,
}

impl Build {
    fn of(cargo: &mut Command) -> Self {
        #[derive(Deserialize)]
        struct Message {
            package_id: Option<String>,
        }
        let before = cpu_seconds_of_children();
        let output = cargo
            .args([
                "--ignore-rust-version",
                "--message-format=json-render-diagnostics",
            ])
            .output()
            .unwrap();
        assert!(output.status.success(), "{cargo:?} failed");
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Message>();
        let packages: HashSet<String> = messages
            .filter_map(|message| message.unwrap().package_id)
            .collect();
        Self {
            crates: (packages.len() - 1) as f64,
            seconds: cpu_seconds_of_children() - before,
        }
    }
}

fn cpu_seconds_of_children() -> f64 {
    use nix::sys::resource::{UsageWho, getrusage};
    use nix::sys::time::TimeValLike;

    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}
