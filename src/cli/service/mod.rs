//! `ralph service`: a vault's watcher as a service of the user's, under systemd or launchd.

mod definition;
mod environment;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use service_manager::{
    LaunchdServiceManager, RestartPolicy, ServiceInstallCtx, ServiceLabel, ServiceManager, ServiceStartCtx,
    ServiceStatus, ServiceStatusCtx, ServiceStopCtx, ServiceUninstallCtx, SystemdServiceManager,
};

use super::output::{self, say};
use super::target::Location;
use super::watch;
use crate::paths::{self, Paths};
use crate::store::Store;
use crate::{platform, watcher};
use environment::Environment;

const IS_LAUNCHD: bool = cfg!(target_os = "macos");
/// In the vault's state on this host.
const LAUNCHD_LOG: &str = "launchd.log";
const INSTEAD: &str = "without a service, `ralph start` runs a watcher in the background";

/// Run a vault's watcher whenever you are logged in, with systemd or launchd
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  ralph service install --vault ~/vault")]
pub enum Service {
    /// Install the service and start it, or bring it up to date
    #[command(after_help = "\
The service gets this shell's PATH, proxies and agents' settings, but no secret. So run this where your agent works.

Example:
  ralph service install --vault ~/vault")]
    Install,
    /// Stop the service and remove it. Running iterations finish
    #[command(after_help = "Example:\n  ralph service uninstall --vault ~/vault")]
    Uninstall,
}

/// The service of one vault.
struct Unit {
    manager: Box<dyn ServiceManager>,
    label: ServiceLabel,
}

impl Service {
    pub fn run(self, location: &Location) -> Result<()> {
        let paths = location.paths()?;
        let entry = Unit::of(&paths)?;
        match self {
            Self::Install => entry.install(&paths),
            Self::Uninstall => entry.uninstall(&paths),
        }
    }
}

impl Unit {
    fn of(paths: &Paths) -> Result<Self> {
        let manager: Box<dyn ServiceManager> = match IS_LAUNCHD {
            true => Box::new(LaunchdServiceManager::user()),
            false => Box::new(SystemdServiceManager::user()),
        };
        ensure!(manager.available()?, "this machine has neither systemd nor launchd; {INSTEAD}");
        // The name of the vault's state on this host is readable, and unique.
        let store = paths.folders()?.1;
        let application = store.root().file_name().unwrap_or_default().to_string_lossy().into();
        let label = ServiceLabel { qualifier: None, organization: Some("ralph".into()), application };
        Ok(Self { manager, label })
    }

    fn install(self, paths: &Paths) -> Result<()> {
        let vault_state = paths.vault_state(None)?;
        if let Some(owner) = watch::other_owner(&vault_state) {
            bail!("this vault is run by {owner}; move the work here first, with `ralph watch --take-over`");
        }
        // launchd makes no folder for a log.
        paths::make_state_home()?;
        vault_state.store.make_root()?;
        self.stop()?;
        let other_watcher = watcher::presence(&vault_state.store);
        let (manager, label) = (&self.manager, self.label.clone());
        manager
            .install(self.definition(paths, &vault_state.store)?)
            .and_then(|()| manager.start(ServiceStartCtx { label }))
            .with_context(|| format!("cannot install the service {}", self.name()))?;

        let (name, vault) = (self.name(), paths.vault.display());
        say(format!("The service {name} watches {vault}, now and at every login."))?;
        if IS_LAUNCHD {
            let (log, errors) = (vault_state.store.log(), vault_state.store.path(LAUNCHD_LOG));
            say(format!("Its log: {}. If it does not start, see {}.", log.display(), errors.display()))?;
            if definition::needs_consent(&paths.vault, &std::env::home_dir().unwrap_or_default()) {
                output::warning(&format!(
                    "macOS keeps a service out of that folder. Add {} in System Settings > Privacy & Security > \
                     Full Disk Access, and again after each upgrade; or move the vault to ~/",
                    platform::own_program()?.display()
                ));
            }
        } else {
            say(format!("Its log: `journalctl --user -fu {name}`."))?;
            say("To keep it running while you are logged out: `loginctl enable-linger`.")?;
        }
        if other_watcher.is_some() {
            output::warning("it waits for the watcher that runs already; `ralph shutdown` ends that");
        }
        let agent = vault_state.config.defaults("").agent;
        if let Err(fault) = vault_state.config.installed_agent(agent.as_deref(), &vault_state.has_program) {
            output::warning(&format!("{fault}. Then install the service again, to renew its PATH"));
        }
        let left_out = Environment::of_this_shell().left_out.join(", ");
        if !left_out.is_empty() {
            output::warning(&format!(
                "the service does not get {left_out}; if your agent needs that, put it in the agent's \
                 `env` in {}",
                paths.config.display()
            ));
        }
        Ok(())
    }

    fn uninstall(self, paths: &Paths) -> Result<()> {
        if self.stop()? == ServiceStatus::NotInstalled {
            return Ok(say(format!("No service is installed for {}.", paths.vault.display()))?);
        }
        self.manager
            .uninstall(ServiceUninstallCtx { label: self.label.clone() })
            .with_context(|| format!("cannot remove the service {}", self.name()))?;
        Ok(say(format!(
            "Removed the service {}. Running iterations finish, and loops go on with the next watcher.",
            self.name()
        ))?)
    }

    /// Returns how it stood before.
    fn stop(&self) -> Result<ServiceStatus> {
        let status = self.manager.status(ServiceStatusCtx { label: self.label.clone() });
        let status = status.with_context(|| format!("your service manager does not answer ({INSTEAD})"))?;
        if status != ServiceStatus::NotInstalled {
            self.manager
                .stop(ServiceStopCtx { label: self.label.clone() })
                .with_context(|| format!("cannot stop the service {}", self.name()))?;
        }
        Ok(status)
    }

    fn name(&self) -> String {
        if IS_LAUNCHD { self.label.to_qualified_name() } else { self.label.to_script_name() }
    }

    fn definition(&self, paths: &Paths, store: &Store) -> Result<ServiceInstallCtx> {
        let mut args = vec![PathBuf::from("watch"), paths.vault.clone()];
        if paths.config.exists() {
            args.extend(["--config".into(), paths.config.clone()]);
        }
        let mut service = ServiceInstallCtx {
            label: self.label.clone(),
            program: platform::own_program()?,
            args: args.into_iter().map(OsString::from).collect(),
            contents: None,
            username: None,
            working_directory: None,
            environment: Some(Environment::of_this_shell().carried),
            autostart: true,
            restart_policy: RestartPolicy::default(),
        };
        service.contents = Some(match IS_LAUNCHD {
            true => definition::launchd_plist(&service, &store.path(LAUNCHD_LOG)),
            false => definition::systemd_unit(&service),
        });
        Ok(service)
    }
}
