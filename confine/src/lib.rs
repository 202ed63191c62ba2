//! Landlock, seccomp and the keeper.
