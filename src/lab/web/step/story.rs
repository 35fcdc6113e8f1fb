//! Tells how a game went. Each sentence rests on a line of its record, and gives that line's
//! number. None comes from what the strategy is supposed to do.

use crate::{
    lab::{moment::Moment, stage::Stage},
    strategy::Point,
};

/// The line at which a lease was ended, and whose it was.
type Lapse = (usize, &'static str);

pub fn tell(stage: &Stage, lapses: &[Lapse]) -> String {
    let moments = &stage.moments;
    let mut said: Vec<(usize, String)> = Vec::new();
    for &(line, buyer) in lapses {
        said.push((line, format!("{buyer}'s lease ran out {}.", at(line))));
    }
    if let Some(line) = moments.iter().position(|moment| moment.holders.len() > 1) {
        said.push((line, format!("Each held a lock of its own {}.", at(line))));
    }
    let sales = sales(moments);
    if let Some(&line) = sales.first() {
        // One buyer's step can commit a batch with the other's order in it.
        let told_so = stage.actors.iter().find(|one| one.state.outcome.as_deref() == Some("sold"));
        let buyer = told_so.filter(|_| sales.len() == 1).map(|one| &*one.name);
        let buyer = buyer.unwrap_or(actor(&moments[line]));
        said.push((line, first_sale(moments, lapses, line, buyer)));
    }
    if let Some(&line) = sales.get(1) {
        said.push((line, second_sale(moments, lapses, line)));
    }
    for actor in &stage.actors {
        let name = &*actor.name;
        let first =
            |point| lines_of(moments, name).find(|&line| moments[line].point == Some(point));
        if let (Some(began), Some(&sale)) = (lines_of(moments, name).next(), sales.first())
            && began > sale
        {
            said.push((began, format!("{name} began only after the sale {}.", at(began))));
        }
        if let Some(line) = first(Point::Blocked) {
            said.push((line, format!("{name} had to wait {}.", at(line))));
        }
        if let Some(line) = first(Point::Rejected) {
            let why = &moments[line].belief;
            said.push((line, format!("{name} was turned back {}: “{why}”.", at(line))));
        }
        match (first(Point::Answered), actor.state.outcome.as_deref()) {
            (Some(line), Some("sold_out")) => {
                said.push((line, format!("{name} was told “sold out” {}.", at(line))));
            }
            (Some(line), Some(code)) if code != "sold" => {
                said.push((line, format!("{name} got the error “{code}” {}.", at(line))));
            }
            _ => {}
        }
    }
    said.sort_by_key(|(line, _)| *line);
    said.into_iter().map(|(_, sentence)| sentence).collect::<Vec<_>>().join(" ")
}

fn first_sale(moments: &[Moment], lapses: &[Lapse], line: usize, buyer: &str) -> String {
    let step = at(line);
    match (lapse_before(moments, lapses, line), moments[line].fence) {
        (None, _) => format!("{buyer} bought the ticket {step}."),
        (Some(_), 0) => format!("{buyer} bought the ticket without the lock {step}."),
        (Some(_), token) => format!(
            "{buyer} bought the ticket without the lock {step}: a fence refuses only an old \
             token, and {token} was still the latest."
        ),
    }
}

fn second_sale(moments: &[Moment], lapses: &[Lapse], line: usize) -> String {
    let (buyer, step) = (actor(&moments[line]), at(line));
    let lockless = lapse_before(moments, lapses, line).map_or("", |_| " without the lock");
    match last_before(moments, line, Point::Read) {
        Some(read) => format!(
            "{buyer} had read {} left {}, and bought it too{lockless} {step}.",
            moments[read].remaining,
            at(read)
        ),
        None => format!("{buyer} bought it too{lockless} {step}."),
    }
}

/// The lines at which the committed count of sold tickets went up.
fn sales(moments: &[Moment]) -> Vec<usize> {
    let before = |line: usize| line.checked_sub(1).map_or(0, |previous| moments[previous].sold);
    (0..moments.len()).filter(|&line| moments[line].sold > before(line)).collect()
}

/// Where this line's actor lost the lock that it last took.
fn lapse_before(moments: &[Moment], lapses: &[Lapse], line: usize) -> Option<usize> {
    let held = last_before(moments, line, Point::Locked)?..line;
    let is_it = |(lapse, buyer): &&Lapse| *buyer == actor(&moments[line]) && held.contains(lapse);
    lapses.iter().find(is_it).map(|(lapse, _)| *lapse)
}

/// The last time before this line that its actor reached the point.
fn last_before(moments: &[Moment], line: usize, point: Point) -> Option<usize> {
    let earlier = lines_of(&moments[..line], actor(&moments[line]));
    earlier.filter(|&earlier| moments[earlier].point == Some(point)).last()
}

fn lines_of(moments: &[Moment], name: &str) -> impl Iterator<Item = usize> {
    (0..moments.len()).filter(move |&line| actor(&moments[line]) == name)
}

fn actor(moment: &Moment) -> &str {
    moment.actor.as_deref().unwrap_or_default()
}

fn at(line: usize) -> String {
    format!("(step {})", line + 1)
}
