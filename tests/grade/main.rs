//! `boxoffice grade`, on the homework and on services whose mistakes are known.

mod set_up;
mod support;
mod verdicts;
