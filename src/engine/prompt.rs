//! The prompt: Ralph's voice to the agent.

use std::path::Path;

use anyhow::{Context, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};

use super::VaultState;
use crate::machine::Loop;
use crate::machine::task::Author;
use crate::note::{Note, Settings, front_matter, links};
use crate::text::{self, markdown};
use crate::vault::layout::{DONE, in_inbox};

const NAME: &str = "prompt_template";

pub struct Prompts(Environment<'static>);

impl Prompts {
    pub const BUILT_IN: &str = include_str!("prompt.md.jinja");

    pub fn new(template: Option<&str>) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        // In a fence, a promise that the text mentions does not count if the agent repeats it.
        environment.add_filter("fenced", |text: &str| markdown::fenced(text));
        environment.add_template_owned(NAME, template.unwrap_or(Self::BUILT_IN).to_owned())?;
        Ok(Self(environment))
    }

    pub(super) fn render(
        &self,
        vault_state: &VaultState,
        state: &Loop,
        settings: &Settings,
        note: &Note,
        workdir: &Path,
    ) -> Result<String> {
        let path = |path: &str| vault_state.vault.path(path).display().to_string();
        let rule = vault_state.config.rule(in_inbox(&state.task.origin));
        // It has a stranger's rights, but its words are the user's.
        let is_users_follow_up =
            settings.continues.is_some() && !note.outside && rule.is_none_or(|rule| !rule.outside && !rule.task);
        let linked = vault_state.vault.linked_files(&state.task.note.path, &links::in_text(&note.text))?;
        let repository = state.place().and_then(|place| place.repository());
        let handover = &state.handover;
        let values = context! {
            note => front_matter::without_settings(&note.text),
            task => path(&state.task.note.path),
            outside => state.task.author == Author::Stranger && !is_users_follow_up,
            instructions => vault_state.instructions(state)?,
            iteration => state.usage.iteration,
            max_iterations => settings.max_iterations,
            remembers => state.task.conversation.is_some() || state.resumed_session(settings).is_some(),
            promise => settings.completion_promise.as_str(),
            done_when => settings.done_when.as_deref(),
            watch_file => settings.watch_file.as_deref().map(path),
            done => path(DONE),
            done_folder => path(&settings.done_folder),
            branch => repository.map(|_| format!("ralph/{}", state.id)),
            workdir => workdir.display().to_string(),
            repository => repository.map(|path| path.display().to_string()),
            base => handover.base.as_deref(),
            commits => handover.commits.as_str(),
            remarks => Serde(&handover.remarks),
            check => settings.verify.as_deref().map(|check| vault_state.config.command(check)),
            predecessors => Serde(&state.task.inherited),
            links => Serde(linked.iter().map(|file| path(file)).collect::<Vec<_>>()),
            recurs => state.recurs(),
            last_firing => state.task.firing.as_ref().map(|firing| firing.last_answer.as_str()),
            last_answer => handover.answer.as_str(),
            answered_in => handover.answered_in,
            earlier_answers => Serde(&handover.earlier),
            answers_are_cut => handover.is_cut,
            missing_servers => Serde(&handover.missing_servers),
            mishap => handover.last_error.as_deref(),
            near_miss => handover.near_miss,
            objection => state.proof.objection.as_deref(),
            false_claim => handover.false_claim,
            check_passed => handover.check.as_ref().map(|check| check.passed()),
            check_output => handover.check.as_ref().map(|check| check.output.as_str()),
            approved => Serde([&state.requests.grants.once[..], &state.requests.grants.always].concat()),
            rejected => Serde(&state.requests.grants.rejected),
            replies => Serde(&handover.replies),
            guidance => state.steering.guidance.as_str(),
        };
        Ok(self.0.get_template(NAME)?.render(values)?)
    }
}

impl VaultState {
    /// What the rule of a loop's note tells its agent.
    pub(super) fn instructions(&self, state: &Loop) -> Result<Option<String>> {
        let rule = self.config.rule(in_inbox(&state.task.origin));
        let Some(file) = rule.and_then(|rule| rule.instructions.as_ref()) else { return Ok(None) };
        let content = self.vault.read(file)?.with_context(|| format!("the instructions {file} are missing"))?;
        text::decode(&content.bytes).map(Some).map_err(anyhow::Error::msg).with_context(|| file.clone())
    }
}
