//! The agent of a job, with its model, its prompt, its conversation and its budget.

use anyhow::{Context, Result, anyhow};

use crate::agent::{Call, SharedBudget};
use crate::engine::{Engine, Prompts, VaultState};
use crate::machine::Loop;
use crate::note::{Note, Settings};

impl VaultState {
    pub(in crate::engine) fn prompt(
        &self,
        prompts: &Prompts,
        state: &Loop,
        settings: &Settings,
        note: &Note,
    ) -> Result<String> {
        prompts.render(self, state, settings, note, &self.workdir(state))
    }
}

impl<C> Engine<C> {
    pub(super) fn call(&self, state: &Loop, settings: &Settings) -> Result<Call> {
        let (config, usage) = (&self.vault_state.config, &self.vault_state.journaled.usage);
        let name = state.last_job.agent.as_deref().context("it has no agent")?;
        let agent = match config.agent_named(name) {
            // Collecting runs no agent, so it must not fail for one that has left the config.
            Err(_) if state.stage().is_none() => config.agent_named("claude"),
            agent => agent,
        };
        let is_first_choice = || {
            let first = config.installed_agent(settings.agent.as_deref(), &self.vault_state.has_program);
            first.is_ok_and(|first| first.name == name)
        };
        let own_budget =
            (settings.max_cost.is_set || !usage.is_flat_rate(name)).then(|| state.usage.dollars_left(settings));
        let days_budget = usage.dollars_left(name, config.ceilings, self.now);
        Ok(Call {
            agent: agent.map_err(|fault| anyhow!(fault))?,
            // A model's name means nothing to a fallback of another make.
            model: settings.model.clone().filter(|_| is_first_choice()),
            resume: state.resumed_session(settings).cloned(),
            budget_usd: own_budget.into_iter().chain(days_budget).reduce(f64::min),
            shared_budget: days_budget.map(|dollars| self.shared_budget(state, dollars)),
            policy: self.vault_state.policy(state, settings),
            approvals: super::policy::approvals(state),
            scratch: self.vault_state.store.scratch(&state.id),
            prices: config.prices.clone(),
        })
    }

    fn shared_budget(&self, state: &Loop, dollars: f64) -> SharedBudget {
        let job = |state: &Loop| format!("{} {}", state.id, state.last_job.serial);
        let others = self.vault_state.journaled.loops.values().filter(|other| other.has_job() && other.id != state.id);
        SharedBudget {
            dollars,
            counted_at: self.now,
            uncounted: others.map(job).collect(),
            own_job: job(state),
            binds_flat_rate: self.vault_state.config.ceilings.cost_per_day.is_some(),
            ledger: self.vault_state.store.path("spending"),
        }
    }
}
