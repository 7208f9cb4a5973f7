//! The signs that an app may be unfit to sleep.

use std::fmt;

use crate::wire::Variable;

const WORKER_COMMAND: &str = "CC_WORKER_COMMAND";
const NO_BUILD_CACHE: &str = "CC_DISABLE_BUILD_CACHE_UPLOAD";
const HOOKS: [&str; 3] = ["CC_PRE_BUILD_HOOK", "CC_PRE_RUN_HOOK", "CC_RUN_SUCCEEDED_HOOK"];

/// A sign that an app may be unfit to sleep. It never holds a variable's value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Caution {
    /// It runs this managed add-on, such as `keycloak`.
    ManagedAddon(&'static str),
    /// It runs workers.
    Workers,
    /// It has run a cron.
    Crons,
    /// It has a TCP redirection.
    Tcp,
    /// It has sticky sessions, and may run on several instances.
    StickySessions,
    /// It keeps no build cache.
    NoBuildCache,
    /// The hook in this variable runs at each start.
    Hook(&'static str),
    /// The apps with these names are linked to it.
    CalledBy(Vec<String>),
    /// This could not be read, so a sign may be missing.
    Unchecked(&'static str),
}

impl Caution {
    /// A word or two, for a table.
    pub fn label(&self) -> &'static str {
        match self {
            Self::ManagedAddon(_) => "managed add-on",
            Self::Workers => "workers",
            Self::Crons => "crons",
            Self::Tcp => "TCP",
            Self::StickySessions => "sticky sessions",
            Self::NoBuildCache => "no build cache",
            Self::Hook(_) => "hooks",
            Self::CalledBy(_) => "called by apps",
            Self::Unchecked(_) => "not all checked",
        }
    }

    pub(crate) fn from_variable(variable: &Variable) -> Option<Self> {
        let name = variable.name_if_set()?;
        let is_worker = name.strip_prefix(WORKER_COMMAND).is_some_and(|rest| {
            rest.is_empty() || rest.strip_prefix('_').is_some_and(|n| n.parse::<u32>().is_ok())
        });
        match name {
            _ if is_worker => Some(Self::Workers),
            NO_BUILD_CACHE => Some(Self::NoBuildCache),
            _ => HOOKS.into_iter().find(|&hook| hook == name).map(Self::Hook),
        }
    }
}

impl fmt::Display for Caution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ManagedAddon(name) => write!(
                f,
                "it runs a managed add-on ({name}), which the platform expects to stay up"
            ),
            Self::Workers => {
                write!(f, "it runs workers ({WORKER_COMMAND}), which stop while it sleeps")
            }
            Self::Crons => f.write_str("it runs crons, which are skipped while it sleeps"),
            Self::Tcp => f.write_str(
                "it has a TCP redirection, whose connections neither wake it nor keep it up",
            ),
            Self::StickySessions => f.write_str(
                "it has sticky sessions on several instances, which do not hold behind the gateway",
            ),
            Self::NoBuildCache => {
                write!(f, "it has no build cache ({NO_BUILD_CACHE}), so each wake is a whole build")
            }
            Self::Hook(name) => write!(f, "its hook {name} runs at each wake"),
            Self::CalledBy(names) => {
                write!(f, "other apps call it ({}): list it in their `needs`", names.join(", "))
            }
            Self::Unchecked(what) => {
                write!(f, "{what} could not be read, so a warning may be missing")
            }
        }
    }
}
