//! The agent that every runner gets: this binary, under the name `claude`. It stamps its start and end.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub const FOLDER: &str = "STAND_IN_FOLDER";
/// What it does, unless its task's name begins with another of these words.
pub const MODE: &str = "STAND_IN_MODE";
const MODES: [&str; 8] = ["work", "edit", "finish", "hold", "chatter", "plain", "json", "roam"];
pub const FLOOD_BYTES: usize = 200_000_000;
const PROMISE: &str = "<promise>TASK_COMPLETE</promise>";

/// Milliseconds on a clock that all processes share.
pub fn now() -> f64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

pub fn act(folder: &Path) {
    let began = now();
    if std::env::args().any(|arg| arg == "--version") {
        return println!("2.1.358");
    }
    let mut stamps = File::options().append(true).create(true).open(folder.join("stamps")).unwrap();
    stamps.write_all(format!("start {began} {}\n", std::process::id()).as_bytes()).unwrap();
    if std::fs::metadata("/dev/stdin").is_ok_and(|stdin| stdin.file_type().is_fifo()) {
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    }
    let (task, default) = (std::env::var("RALPH_TASK").unwrap_or_default(), std::env::var(MODE).unwrap());
    let named = MODES.into_iter().find(|mode| task.rsplit('/').next().unwrap().starts_with(mode));
    match named.unwrap_or(&default) {
        "work" => work("progress", began),
        // A different corner of a large repository each time, so that no hint helps.
        "roam" => work(&format!("d{}/f0", fastrand::u32(..1000)), began),
        "edit" => {
            edit(Path::new("."));
            println!("{PROMISE}");
        }
        "finish" => println!("{PROMISE}"),
        "own" => {
            std::fs::write(Path::new(&task).file_stem().unwrap(), &task).unwrap();
            println!("{PROMISE}");
        }
        "hold" => std::thread::sleep(Duration::from_secs(600)),
        "chatter" => (0..6000).for_each(|_| {
            std::thread::sleep(Duration::from_millis(100));
            println!("said at {}", now());
        }),
        mode => flood(mode == "json"),
    }
    stamps.write_all(format!("end {} 0\n", now()).as_bytes()).unwrap();
}

/// Changes five files of a tree that `checkpoints::repository` has made.
pub fn edit(tree: &Path) {
    for index in (0..5).map(|_| fastrand::usize(..20_000)) {
        std::fs::write(tree.join(file(index)), format!("{index}\n").repeat(99) + &format!("{}\n", now())).unwrap();
    }
}

pub fn file(index: usize) -> String {
    format!("d{}/d{}/f{index}", index / 2500, index / 50)
}

fn work(file: &str, began: f64) {
    File::options().append(true).create(true).open(file).unwrap().write_all(b".").unwrap();
    println!("{}", result(&format!("Did a step at {began}.")));
}

fn result(answer: &str) -> String {
    format!(
        r#"{{"type":"result","subtype":"success","is_error":false,"result":"{answer}","usage":{{"input_tokens":1,"output_tokens":1}}}}"#
    )
}

fn flood(is_json: bool) {
    let text = "The quick brown fox jumps over the lazy dog, and then it does so once more. ";
    let event = format!(
        r#"{{"type":"assistant","message":{{"role":"assistant","content":[{{"type":"text","text":"{}"}}]}}}}"#,
        text.repeat(12)
    );
    let line = format!("{}\n", if is_json { &event } else { text });
    let (block, mut stdout) = (line.repeat(65536 / line.len()), std::io::stdout().lock());
    (0..FLOOD_BYTES / block.len()).for_each(|_| stdout.write_all(block.as_bytes()).unwrap());
    writeln!(stdout, "{}", if is_json { result(PROMISE) } else { format!("\n{PROMISE}") }).unwrap();
}
