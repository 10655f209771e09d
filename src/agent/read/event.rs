//! What every CLI's stream is translated into.

use super::price::Tokens;
use crate::machine::outcome::Trouble;

/// How much of a tool's input or output the log shows.
pub const EXCERPT_BYTES: usize = 400;

pub enum Event<'a> {
    /// The id of the conversation.
    Session(&'a str),
    /// The CLI's own version.
    Version(&'a str),
    /// A whole message of the agent's.
    Said(&'a str),
    /// The next piece of a message.
    Saying(&'a str),
    /// The agent had answered, and a hook of the user's makes it go on.
    SentBack,
    /// The agent's turn is over, so what it said last was its answer.
    Finished,
    /// The same, and the CLI gives this as the answer.
    Answered(&'a str),
    /// What looked like the end of the turn was none.
    Continued,
    /// The CLI has nothing more to do but exit.
    Closed,
    /// A shell command.
    Command(&'a str),
    /// A call of any other tool.
    Tool { name: &'a str, input: &'a str },
    /// What a tool gave back.
    Output(&'a str),
    /// A remark that is only for the log.
    Aside(&'a str),
    /// An MCP server that did not start. The name is empty if the CLI does not give it.
    MissingServer(&'a str),
    /// One call of the model. It may be told several times, under the same id.
    Called { id: &'a str, charge: Charge<'a> },
    /// The CLI's own sums, for this run or for its whole conversation.
    Totals { charges: &'a [Charge<'a>], of_conversation: bool },
    /// Whether a subscription pays.
    FlatRate(bool),
    /// A call of the model has failed, and the CLI will try it again.
    Retrying { cause: Trouble, words: &'a str },
    /// The cause of the failure, should the run fail.
    Cause(Trouble),
    /// The run has failed, in these words.
    Failed(&'a str),
}

/// What one model was used for.
#[derive(Clone, Copy, Default)]
pub struct Charge<'a> {
    /// Empty if the CLI does not name it.
    pub model: &'a str,
    pub tokens: Tokens,
    /// In US dollars, if the CLI knows.
    pub cost: Option<f64>,
}
