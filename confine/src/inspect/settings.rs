//! Decides which files are served without their tokens.

use std::path::Path;

use rustix::io::Result;
use tollgate_policy::files::{Facts, Repository, Zone, beneath, defaults};
use tollgate_policy::scrub;

use super::Inspector;
use crate::object::Object;

impl Inspector {
    /// Whether a command would read the file at `path` without some of its content.
    pub fn has_tokens_at(&self, path: &Path) -> bool {
        Object::open(path).is_ok_and(|object| self.has_tokens(&object))
    }

    /// A settings file that can't be inspected counts as having tokens.
    pub(crate) fn has_tokens(&self, object: &Object) -> bool {
        !matches!(self.scrubbed(object), Ok(None))
    }

    /// What a command reads in place of `object`, if that is a settings file with tokens in it.
    /// A grant that names the file gives it whole.
    pub(crate) fn scrubbed(&self, object: &Object) -> Result<Option<Vec<u8>>> {
        let path = &object.path;
        let Some(root) = self.rules.root_of(path).filter(|_| object.stat.is_regular()) else {
            return Ok(None);
        };
        let is_root_itself = root.path.as_os_str() == path.as_os_str();
        let is_git_config = || {
            let git = path.parent().filter(|_| path.ends_with("config"));
            let whose = git.and_then(|git| self.repositories.classify(git, git));
            whose.is_some_and(|whose| whose != Repository::Own)
        };
        let is_settings = match root.zone {
            // Links and git includes give the user's settings any name.
            Zone::Toolchain if is_root_itself => true,
            Zone::Toolchain | Zone::System => scrub::is_settings_file(path),
            Zone::Guarded if !is_root_itself && scrub::may_be_settings(path) => {
                !beneath(path, &root.path).is_some_and(defaults::is_dependency)
                    && (scrub::is_settings_file(path) || is_git_config())
            }
            _ => false,
        };
        if !is_settings {
            return Ok(None);
        }
        let content = object.content()?;
        let scrubbed = scrub::settings(&content);
        let about = self.about(path, Some(object));
        // The session's own `git remote add` rewrites the user's tokens into a new file.
        let is_known = || (about.is_own() && !is_git_config()) || about.is_in_head();
        Ok((scrubbed != content && !is_known()).then_some(scrubbed))
    }
}
