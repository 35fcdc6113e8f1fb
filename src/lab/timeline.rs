//! Draws moments for the terminal: a column per actor, then the lock and the figures.

use super::moment::{Figure, Moment};

const FULL_WIDTH: usize = 100;
const NUMBER_WIDTH: usize = 4;
const GAP: &str = " | ";

/// Everyone who takes a step, by name.
pub fn actors(moments: &[Moment]) -> Vec<String> {
    let mut names: Vec<String> = moments.iter().filter_map(|moment| moment.actor.clone()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

pub fn draw(moments: &[Moment]) -> String {
    let actors = actors(moments);
    let figures = moments.iter().take(1).flat_map(|moment| &moment.figures);
    let heading =
        figures.fold("lock".to_owned(), |text, figure| format!("{text}  {}", figure.name));
    // Of all the actors' columns together.
    let together = FULL_WIDTH - NUMBER_WIDTH - GAP.len() - heading.len();
    let width = (together + GAP.len()) / actors.len().max(1) - GAP.len();
    let columns = |cell: &dyn Fn(&str) -> String| {
        actors.iter().map(|actor| format!("{:width$}", cell(actor))).collect::<Vec<_>>().join(GAP)
    };
    let line = |number: &str, text: &str, state: &str| {
        format!("{number:NUMBER_WIDTH$}{text:together$}{GAP}{state}").trim_end().to_owned()
    };
    let mut lines = vec![line("", &columns(&str::to_owned), &heading), "-".repeat(FULL_WIDTH)];
    for (index, moment) in moments.iter().enumerate() {
        let texts = match &moment.actor {
            Some(actor) => text(moment, width)
                .iter()
                .map(|text| columns(&|name| if name == actor { text.clone() } else { "".into() }))
                .collect(),
            None => text(moment, together),
        };
        for (row, text) in texts.iter().enumerate() {
            lines.push(match row {
                0 => line(&format!("{:2}", index + 1), text, &state(moment)),
                _ => line("", text, ""),
            });
        }
    }
    lines.join("\n")
}

/// What was done, and then what the actor makes of it.
fn text(moment: &Moment, width: usize) -> Vec<String> {
    let mut text = match moment.actor {
        // A line for each statement.
        Some(_) => (moment.action.split_inclusive("; "))
            .chain([&*format!("\"{}\"", moment.belief)])
            .flat_map(|part| wrap(part, width))
            .collect(),
        None => wrap(&format!("*** {} ***", moment.action), width),
    };
    text.extend(moment.cause.then(|| format!("{:~^width$}", " THE CAUSE ")));
    text.extend(moment.damage.then(|| format!("{:^^width$}", " THE DAMAGE ")));
    text
}

fn state(moment: &Moment) -> String {
    let holders = if moment.holders.is_empty() { "-".into() } else { moment.holders.join("+") };
    moment.figures.iter().fold(format!("{holders:4}"), |text, Figure { name, value }| {
        format!("{text}  {value:width$}", width = name.len())
    })
}

/// Text that goes with a timeline, broken to the same width.
pub fn paragraph(text: &str) -> String {
    wrap(text, FULL_WIDTH).join("\n")
}

/// Breaks at spaces, and inside a word that is longer than a line.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        for piece in word.chars().collect::<Vec<_>>().chunks(width) {
            match lines.last_mut() {
                Some(line) if line.chars().count() + piece.len() < width => {
                    line.push(' ');
                    line.extend(piece);
                }
                _ => lines.push(piece.iter().collect()),
            }
        }
    }
    lines
}
