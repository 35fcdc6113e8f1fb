//! The two routes that a service is graded through, and the `--api` file that remaps them.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, bail, ensure};
use hyper::{
    Method,
    header::{HeaderName, HeaderValue},
};
use serde::Deserialize;
use serde_json::{Value, json};
use serde_with::{As, DisplayFromStr, OneOrMany, PickFirst, Same};

use super::ledger::Told;
use crate::lab::api::Reply;

type Statuses = As<OneOrMany<PickFirst<(Same, DisplayFromStr)>>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Routes {
    /// Sent with every request.
    pub headers: BTreeMap<String, String>,
    create: Create,
    purchase: Purchase,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Create {
    method: String,
    path: String,
    body: Value,
    /// Where the answer has the event's id, such as `data.id`.
    id: String,
}

impl Default for Create {
    fn default() -> Self {
        let body = json!({"name": "{name}", "capacity": "{capacity}"});
        Self { method: "POST".into(), path: "/events".into(), body, id: "id".into() }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Purchase {
    method: String,
    path: String,
    body: Value,
    #[serde(with = "Statuses")]
    sold: Vec<u16>,
    #[serde(with = "Statuses")]
    sold_out: Vec<u16>,
    /// For a service whose status alone does not say it.
    sold_out_text: String,
}

impl Default for Purchase {
    fn default() -> Self {
        Self {
            method: "POST".into(),
            path: "/events/{id}/purchases".into(),
            body: json!({"buyer": "{buyer}", "quantity": "{quantity}"}),
            sold: (200..300).collect(),
            sold_out: vec![409],
            sold_out_text: String::new(),
        }
    }
}

/// A request, ready to be sent.
#[derive(Clone)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub body: Value,
}

impl Routes {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || Self::parse(&fs::read_to_string(path)?);
        read().with_context(|| format!("--api {}", path.display()))
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let mut routes: Self = toml::from_str(text)?;
        let Self { headers, create, purchase } = &mut routes;
        for (name, value) in headers {
            ensure!(
                HeaderName::try_from(name).is_ok() && HeaderValue::try_from(&*value).is_ok(),
                "[headers]: {name:?} cannot be sent: a header must be plain ASCII, with no space in its name"
            );
        }
        tidy(&mut create.method, &mut create.path, &mut create.body, &["capacity", "name"])
            .context("[create]")?;
        let names = ["id", "buyer", "buyer_number", "quantity"];
        tidy(&mut purchase.method, &mut purchase.path, &mut purchase.body, &names)
            .context("[purchase]")?;
        let Purchase { sold, sold_out, sold_out_text, .. } = &*purchase;
        for (key, statuses) in [("sold", sold), ("sold_out", sold_out)] {
            let valid = !statuses.is_empty() && statuses.iter().all(|s| (200..600).contains(s));
            ensure!(valid, "[purchase]: {key} must list HTTP statuses, such as [200, 201]");
        }
        if let Some(both) = sold_out.iter().find(|status| sold.contains(status)) {
            ensure!(
                !sold_out_text.is_empty(),
                "[purchase]: {both} would mean both sold and sold out; set `sold`, or give the \
                 words that tell them apart in `sold_out_text`"
            );
        }
        Ok(routes)
    }

    pub fn create(&self, name: &str, capacity: u32) -> Call {
        let Create { method, path, body, .. } = &self.create;
        call(method, path, body, &[("name", json!(name)), ("capacity", json!(capacity))])
    }

    pub fn purchase(&self, event: &Value, buyer: &str, number: u32, quantity: u32) -> Call {
        let Purchase { method, path, body, .. } = &self.purchase;
        let values = [
            ("buyer", json!(buyer)),
            ("buyer_number", json!(number)),
            ("quantity", json!(quantity)),
            ("id", event.clone()),
        ];
        call(method, path, body, &values)
    }

    /// Otherwise each purchase is of one ticket.
    pub fn takes_quantity(&self) -> bool {
        format!("{}{}", self.purchase.path, self.purchase.body).contains("{quantity}")
    }

    pub fn event_id(&self, reply: &Reply) -> Option<Value> {
        let body: Value = serde_json::from_slice(&reply.body).ok()?;
        let keys = self.create.id.split('.').map(str::trim).filter(|key| !key.is_empty());
        let id = body.pointer(&keys.map(|key| format!("/{key}")).collect::<String>())?;
        (reply.status.is_success() && (id.is_string() || id.is_number())).then(|| id.clone())
    }

    pub fn id_field(&self) -> &str {
        &self.create.id
    }

    pub fn told(&self, reply: &Reply) -> Told {
        let Purchase { sold, sold_out, sold_out_text, .. } = &self.purchase;
        let status = reply.status.as_u16();
        if sold_out.contains(&status)
            && String::from_utf8_lossy(&reply.body).contains(sold_out_text)
        {
            Told::SoldOut
        } else if sold.contains(&status) {
            Told::Sold
        } else {
            Told::Unknown
        }
    }
}

/// Brings a route to its plain form, and checks it. The first of the `names` must be used.
fn tidy(
    method: &mut String,
    path: &mut String,
    body: &mut Value,
    names: &[&str],
) -> anyhow::Result<()> {
    (*method, *path) = (method.trim().to_uppercase(), path.trim().into());
    ensure!(method.parse::<Method>().is_ok(), "{method:?} is not an HTTP method");
    ensure!(
        path.starts_with('/') && !path.contains(char::is_whitespace),
        "the path must start with / and have no spaces, unlike {path:?}"
    );
    if let Value::String(text) = body {
        *body = serde_json::from_str(text).context(
            "the body must be a table, or JSON text with each {placeholder} in double quotes",
        )?;
    }
    let text = format!("{path}{body}");
    let is_name = |word: &&str| !word.is_empty() && !word.contains('"');
    let used: Vec<&str> =
        text.split('{').filter_map(|rest| Some(rest.split_once('}')?.0)).filter(is_name).collect();
    if let Some(unknown) = used.iter().find(|name| !names.contains(name)) {
        bail!("there is no {{{unknown}}}; choose from {{{}}}", names.join("}, {"));
    }
    ensure!(used.contains(&names[0]), "neither the path nor the body has {{{}}}", names[0]);
    Ok(())
}

fn call(method: &str, path: &str, body: &Value, values: &[(&str, Value)]) -> Call {
    let escape = |text: &str| {
        url::form_urlencoded::byte_serialize(text.as_bytes())
            .collect::<String>()
            .replace('+', "%20")
    };
    Call { method: method.into(), path: fill_text(path, values, escape), body: fill(body, values) }
}

/// A string that is one placeholder and no more takes the type of its value.
fn fill(template: &Value, values: &[(&str, Value)]) -> Value {
    match template {
        Value::String(text) => match values.iter().find(|(name, _)| *text == format!("{{{name}}}"))
        {
            Some((_, value)) => value.clone(),
            None => fill_text(text, values, str::to_owned).into(),
        },
        Value::Array(items) => items.iter().map(|item| fill(item, values)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), fill(field, values))).collect()
        }
        other => other.clone(),
    }
}

fn fill_text(text: &str, values: &[(&str, Value)], escape: fn(&str) -> String) -> String {
    values.iter().fold(text.into(), |text, (name, value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        text.replace(&format!("{{{name}}}"), &escape(&value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_keep_their_type_in_a_body_and_are_escaped_in_a_path() {
        let file = "\u{feff}[purchase]\r\nmethod = 'put'\npath = '/s/{id}?n={quantity}'\nsold = '200'\n\
                    body = { show = '{id}', user = { id = '{buyer_number}', mail = '{buyer}@x' } }";
        let call = Routes::parse(file).unwrap().purchase(&json!("a b/c"), "A7", 7, 2);
        assert_eq!((&*call.method, &*call.path), ("PUT", "/s/a%20b%2Fc?n=2"));
        assert_eq!(call.body, json!({"show": "a b/c", "user": {"id": 7, "mail": "A7@x"}}));
    }

    #[test]
    fn a_mistake_in_the_file_is_named() {
        for (file, named) in [
            ("[purchase]\npath = '/buy/{event}'", "there is no {event}"),
            ("[purchase]\npath = '/buy'", "has {id}"),
            ("[purchase]\nsold_out = 200", "both sold and sold out"),
            ("[purchase]\nsold = []", "must list HTTP statuses"),
            ("[purchase]\nsoldout = 410", "unknown field `soldout`"),
            ("[create]\npath = 'http://localhost/events'", "must start with /"),
            ("[create]\nbody = '{\"n\": {capacity}}'", "in double quotes"),
            ("[headers]\n'a b' = 'c'", "cannot be sent"),
        ] {
            let error = format!("{:#}", Routes::parse(file).err().expect(file));
            assert!(error.contains(named), "{error}");
        }
    }
}
