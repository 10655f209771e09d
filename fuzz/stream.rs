//! Any bytes as an agent's output. Where they are cut into pieces changes nothing.

#![no_main]

use ralph::agent::{Access, Agent, Call, Kind};
use ralph::machine::Time;
use ralph::machine::outcome::{Exit, Reply};

fn read(kind: Kind, bytes: &[u8], piece: usize) -> Reply {
    let agent = Agent { kind, command: vec!["agent".into()], access: Access::Full, ..Agent::default() };
    let (_, mut reader) = Call { agent, ..Call::default() }.start("The prompt.").unwrap();
    let mut log = String::new();
    for piece in bytes.chunks(piece) {
        _ = reader.stdout(piece, &mut log);
    }
    reader.finish(Exit::Code(1), Time::default(), &mut log).1
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for kind in [Kind::Claude, Kind::Codex, Kind::Gemini, Kind::OpenCode, Kind::Plain] {
        assert_eq!(read(kind, bytes, 7).answer, read(kind, bytes, usize::MAX).answer);
    }
});
