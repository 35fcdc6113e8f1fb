//! What the measurements of one sweep say: who wins where, and who overtakes whom.

use super::{conditions::Sweep, measure::Measurement};
use crate::{lab::words::grouped, strategy::DEFAULT};

/// Rates move by about a tenth from run to run, so a smaller lead than this counts as none.
const CLEAR_LEAD: f64 = 1.15;
/// How many crossovers are put in words.
const TOLD: usize = 3;

pub struct Ranking<'a> {
    /// Up to the last stop that was measured.
    pub sweep: Sweep,
    /// For each strategy, its measurements in the order of the stops.
    pub series: Vec<Vec<&'a Measurement>>,
}

/// `winner` is clearly behind `loser` at stop `from`, and clearly ahead at stop `to`.
pub struct Crossover<'a> {
    pub winner: &'a [&'a Measurement],
    pub loser: &'a [&'a Measurement],
    pub from: usize,
    pub to: usize,
}

impl<'a> Ranking<'a> {
    /// `None` if nothing of the sweep was measured. After Ctrl-C, some series are shorter.
    pub fn new(sweep: &Sweep, measurements: &'a [Measurement]) -> Option<Self> {
        let at = |stop| measurements.iter().filter(move |it| it.conditions == stop);
        let series_of = |first: &Measurement| {
            let stops = sweep.stops.iter();
            stops.map_while(|stop| at(*stop).find(|it| it.strategy == first.strategy)).collect()
        };
        let series: Vec<Vec<_>> = at(sweep.stops[0]).map(series_of).collect();
        let stops = sweep.stops[..series.iter().map(Vec::len).max()?].to_vec();
        Some(Self { sweep: Sweep { stops, ..*sweep }, series })
    }

    /// Stop by stop.
    pub fn measurements(&self) -> impl Iterator<Item = &'a Measurement> {
        let at = move |stop: usize| {
            self.series.iter().filter_map(move |series| series.get(stop).copied())
        };
        (0..self.sweep.stops.len()).flat_map(at)
    }

    /// The widest first.
    pub fn crossovers(&self) -> Vec<Crossover<'_>> {
        let mut found = Vec::new();
        for winner in &self.series {
            for loser in &self.series {
                let mut behind_at = None;
                for (to, (ours, theirs)) in winner.iter().zip(loser).enumerate() {
                    if leads(theirs, ours) {
                        behind_at = Some(to);
                    } else if let Some(from) = behind_at.take_if(|_| leads(ours, theirs)) {
                        found.push(Crossover { winner, loser, from, to });
                    }
                }
            }
        }
        found.sort_by(|a, b| b.swing().total_cmp(&a.swing()));
        found
    }

    pub fn summary(&self) -> String {
        let (best, best_of_rest) =
            (self.leaders(|_| true), self.leaders(|it| it.strategy != DEFAULT.name));
        let mut sentences: Vec<_> = best.iter().map(|best| format!("Fastest: {best}.")).collect();
        if let Some(rest) = best_of_rest.filter(|rest| Some(rest) != best.as_ref()) {
            sentences.push(format!("With one commit for each sale: {rest}."));
        }
        for Crossover { winner, loser, from, to } in self.crossovers().into_iter().take(TOLD) {
            sentences.push(format!(
                "{} overtakes {} between {} and {}.",
                winner[0].strategy,
                loser[0].strategy,
                self.sweep.axis.value(&self.sweep.stops[from]),
                self.sweep.axis.describe(&self.sweep.stops[to]),
            ));
        }
        sentences.extend(self.lesson_of_work());
        sentences.join(" ")
    }

    /// The sound measurements at one stop, the fastest first.
    fn standings(&self, stop: usize) -> Vec<&'a Measurement> {
        let all = self.measurements().filter(|it| it.conditions == self.sweep.stops[stop]);
        let mut sound: Vec<_> = all.filter(|it| it.is_sound).collect();
        sound.sort_by(|a, b| b.sales_per_second.total_cmp(&a.sales_per_second));
        sound
    }

    /// "atomic or batch at 1 contender; batch from 2 to 50 contenders".
    fn leaders(&self, takes_part: fn(&Measurement) -> bool) -> Option<String> {
        let Sweep { axis, stops } = &self.sweep;
        let mut leaders = Vec::new();
        for (index, stop) in stops.iter().enumerate() {
            let mut standings = self.standings(index);
            standings.retain(|it| takes_part(it));
            let Some(&fastest) = standings.first() else { continue };
            let level = standings.iter().filter(|it| !leads(fastest, it));
            let mut names: Vec<_> = level.map(|it| it.strategy).collect();
            names.sort_unstable();
            leaders.push((names.join(" or "), stop, fastest.sales_per_second));
        }
        let stretches = leaders.chunk_by(|a, b| a.0 == b.0).map(|stretch| {
            let ((names, first, rate), (_, last, _)) = (&stretch[0], &stretch[stretch.len() - 1]);
            match stretch.len() {
                _ if stops.len() == 1 => {
                    format!("{names}, at {} a second", grouped(rate.round() as i64))
                }
                length if length == stops.len() => format!("{names} throughout"),
                1 => format!("{names} with {}", axis.describe(first)),
                _ => format!("{names} from {} to {}", axis.value(first), axis.describe(last)),
            }
        });
        (!leaders.is_empty()).then(|| stretches.collect::<Vec<_>>().join("; "))
    }

    fn lesson_of_work(&self) -> Option<String> {
        let (first, inside): (Vec<_>, Vec<_>) =
            self.standings(self.sweep.stops.len() - 1).into_iter().partition(|it| it.work_first);
        let slowest_first = first.last()?;
        let names: Vec<_> = first.iter().map(|it| it.strategy).collect();
        let mut lesson = format!(
            "Under {} there is no gap between the read and the write, so the work is done first.",
            names.join(" and ")
        );
        if let [fastest, .., slowest] | [fastest @ slowest] = inside[..] {
            lesson += &format!(
                " With {} ms of it, {} sells {:.1} times as fast as {}, the best with the work inside.",
                fastest.conditions.work_ms,
                slowest_first.strategy,
                ratio(slowest_first, fastest),
                fastest.strategy,
            );
            if inside.len() > 1 {
                let spread = ratio(fastest, slowest);
                lesson += &match spread < 1.05 {
                    true => " The choice among those makes no difference.".into(),
                    false => format!(" The choice among those is worth {spread:.1} times at most."),
                };
            }
        }
        Some(lesson)
    }
}

impl Crossover<'_> {
    fn swing(&self) -> f64 {
        let Self { winner, loser, from, to } = *self;
        ratio(loser[from], winner[from]) * ratio(winner[to], loser[to])
    }
}

fn ratio(one: &Measurement, other: &Measurement) -> f64 {
    one.sales_per_second / other.sales_per_second
}

fn leads(one: &Measurement, other: &Measurement) -> bool {
    one.is_sound && other.is_sound && ratio(one, other) >= CLEAR_LEAD
}
