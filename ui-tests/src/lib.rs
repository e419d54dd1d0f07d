//! Compile-time tests of the macros: see `tests/ui.rs`, `pass/` and `fail/`.
