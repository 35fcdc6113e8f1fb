//! Draws a stage's moments for the terminal: a column per actor, then the lock and the stock.

use super::stage::Moment;

const FULL_WIDTH: usize = 95;
/// Of all the actors' columns together.
const ACTORS_WIDTH: usize = 72;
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
    let width = (ACTORS_WIDTH + GAP.len()) / actors.len().max(1) - GAP.len();
    let columns = |cell: &dyn Fn(&str) -> String| {
        actors.iter().map(|actor| format!("{:width$}", cell(actor))).collect::<Vec<_>>().join(GAP)
    };
    let mut lines =
        vec![line("", &columns(&str::to_owned), "lock  left  sold"), "-".repeat(FULL_WIDTH)];
    for (index, moment) in moments.iter().enumerate() {
        let texts = match &moment.actor {
            Some(actor) => step_text(moment, width)
                .iter()
                .map(|text| columns(&|name| if name == actor { text.clone() } else { "".into() }))
                .collect(),
            None => wrap(&format!("*** {} ***", moment.action), ACTORS_WIDTH),
        };
        for (row, text) in texts.iter().enumerate() {
            lines.push(match row {
                0 => line(&(index + 1).to_string(), text, &state(moment)),
                _ => line("", text, ""),
            });
        }
    }
    lines.join("\n")
}

/// What was done, and then what the actor makes of it.
fn step_text(moment: &Moment, width: usize) -> Vec<String> {
    let mut text = wrap(&moment.action, width);
    text.extend(wrap(&format!("\"{}\"", moment.belief), width));
    if moment.damage {
        text.push(format!("{:^^width$}", " THE DAMAGE "));
    }
    text
}

fn state(moment: &Moment) -> String {
    let holders = if moment.holders.is_empty() { "-".into() } else { moment.holders.join("+") };
    format!("{holders:4}  {:4}  {:4}", moment.remaining, moment.sold)
}

fn line(number: &str, text: &str, state: &str) -> String {
    format!("{number:>2}  {text:ACTORS_WIDTH$}{GAP}{state}").trim_end().into()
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
