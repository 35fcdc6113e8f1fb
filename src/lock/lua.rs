//! Redis scripts that can say what they are. The client's own `Script` keeps its text to itself.

use std::sync::OnceLock;

use redis::{Script, ScriptInvocation, ToRedisArgs};

use super::transcript::{Sent, unindented, word};

/// A script that works on one key.
pub struct Lua {
    name: &'static str,
    code: &'static str,
    script: OnceLock<Script>,
}

impl Lua {
    /// In a summary, the name stands for the script's hash.
    pub const fn new(name: &'static str, code: &'static str) -> Self {
        Self { name, code, script: OnceLock::new() }
    }

    /// Several arguments are given as a tuple.
    pub fn on(&'static self, key: &str, arguments: impl ToRedisArgs) -> Eval {
        Eval { lua: self, key: key.into(), arguments: arguments.to_redis_args() }
    }

    fn script(&self) -> &Script {
        self.script.get_or_init(|| Script::new(&unindented(self.code)))
    }
}

/// A script with its key and its arguments.
pub struct Eval {
    lua: &'static Lua,
    key: String,
    arguments: Vec<Vec<u8>>,
}

impl Eval {
    pub fn sent(&self) -> Sent {
        let mut values = vec![word(self.key.as_bytes())];
        values.extend(self.arguments.iter().map(|argument| word(argument)));
        let (values, hash) = (values.join(" "), self.lua.script().get_hash());
        let Lua { name, code, .. } = self.lua;
        Sent::new(
            &format!("EVALSHA <{name}> 1 {values}"),
            format!("EVALSHA {hash} 1 {values}\n-- which runs:\n{}", unindented(code)),
        )
    }

    pub(super) fn invocation(&self) -> ScriptInvocation<'static> {
        let mut invocation = self.lua.script().key(&self.key);
        for argument in &self.arguments {
            invocation.arg(argument.as_slice());
        }
        invocation
    }
}
