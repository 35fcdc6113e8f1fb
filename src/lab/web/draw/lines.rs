//! The line charts of a sweep. Each is one SVG, which can also stand alone as a file.

use askama::Template;

use crate::lab::{
    compare::{Crossover, Measurement, Ranking},
    words::grouped,
};

pub const LINE_STYLES: &str = include_str!("../assets/lines.css");

/// The edges of the plot, in a picture of 640 by 400.
const LEFT: f64 = 78.0;
const RIGHT: f64 = 510.0;
const TOP: f64 = 76.0;
const BOTTOM: f64 = 344.0;
const LABEL_HEIGHT: f64 = 17.0;
/// As many as `lines.css` has. Further lines are dashed.
const TONES: usize = 6;

#[derive(Template)]
#[template(path = "lines.html")]
pub struct LineChart {
    title: &'static str,
    constants: String,
    axis: &'static str,
    /// Where each is, and its text.
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    lines: Vec<Line>,
    crossovers: Vec<(f64, f64)>,
    /// It then brings its own styles and background.
    pub stands_alone: bool,
}

struct Line {
    label: &'static str,
    label_y: f64,
    tone: usize,
    is_dashed: bool,
    dots: Vec<Dot>,
}

struct Dot {
    x: f64,
    y: f64,
    is_wrong: bool,
    text: String,
}

/// Either runs from its first tick to its last.
enum Scale {
    Linear(Vec<f64>),
    Logarithmic(Vec<f64>),
}

impl LineChart {
    /// Rate, p99 and retries.
    pub fn all(ranking: &Ranking) -> [Self; 3] {
        let mut rate =
            Self::new(ranking, "Sales per second", Scale::logarithmic, |it| it.sales_per_second);
        rate.crossovers = ranking.crossovers().iter().filter_map(|it| rate.place(it)).collect();
        [
            rate,
            Self::new(ranking, "99th percentile, in ms", Scale::logarithmic, |it| it.p99_ms),
            Self::new(ranking, "Retries per sale", Scale::linear, |it| it.retries_per_sale),
        ]
    }

    fn new(
        ranking: &Ranking,
        title: &'static str,
        scale: fn(&[f64]) -> Scale,
        figure: fn(&Measurement) -> f64,
    ) -> Self {
        let (axis, stops) = (ranking.sweep.axis, &ranking.sweep.stops);
        let figures: Vec<f64> = ranking.series.iter().flatten().map(|it| figure(it)).collect();
        let scale = scale(&figures);
        let x = |stop: usize| match stops.len() {
            1 => RIGHT,
            count => (LEFT + (RIGHT - LEFT) * stop as f64 / (count - 1) as f64).round(),
        };
        let dot = |(stop, it): (usize, &&Measurement)| Dot {
            x: x(stop),
            y: scale.y(figure(it)),
            is_wrong: !it.is_sound,
            text: format!(
                "{}, {}: {}",
                it.strategy,
                axis.describe(&it.conditions),
                number(figure(it))
            ),
        };
        let line = |(index, series): (usize, &Vec<&Measurement>)| Line {
            label: series[0].strategy,
            label_y: scale.y(figure(series[series.len() - 1])),
            tone: index % TONES,
            is_dashed: index >= TONES,
            dots: series.iter().enumerate().map(dot).collect(),
        };
        let mut lines: Vec<Line> = ranking.series.iter().enumerate().map(line).collect();
        spread_labels(&mut lines);
        Self {
            title,
            constants: ranking.sweep.constants(),
            axis: axis.title(),
            x_ticks: stops.iter().enumerate().map(|(i, stop)| (x(i), axis.value(stop))).collect(),
            y_ticks: scale.ticks().iter().map(|tick| (scale.y(*tick), number(*tick))).collect(),
            lines,
            crossovers: Vec::new(),
            stands_alone: false,
        }
    }

    /// Where the two lines meet.
    fn place(&self, crossover: &Crossover) -> Option<(f64, f64)> {
        let dots = |series: &[&Measurement]| {
            self.lines.iter().find(|line| line.label == series[0].strategy).map(|line| &line.dots)
        };
        let (winner, loser) = (dots(crossover.winner)?, dots(crossover.loser)?);
        let gap = |stop: usize| winner[stop].y - loser[stop].y;
        let stop = (crossover.from..crossover.to).find(|stop| gap(stop + 1) < 0.0)?;
        let share = gap(stop) / (gap(stop) - gap(stop + 1));
        let (from, to) = (&winner[stop], &winner[stop + 1]);
        let between = |from: f64, to: f64| (from + (to - from) * share).round();
        Some((between(from.x, to.x), between(from.y, to.y)))
    }
}

/// Moves labels apart: downwards, and then up again where they have left the plot.
fn spread_labels(lines: &mut [Line]) {
    lines.sort_by(|a, b| a.label_y.total_cmp(&b.label_y));
    let mut free = TOP;
    for line in lines.iter_mut() {
        line.label_y = line.label_y.max(free);
        free = line.label_y + LABEL_HEIGHT;
    }
    let mut free = BOTTOM;
    for line in lines.iter_mut().rev() {
        line.label_y = line.label_y.min(free);
        free = line.label_y - LABEL_HEIGHT;
    }
}

impl Scale {
    fn linear(figures: &[f64]) -> Self {
        let most = figures.iter().copied().fold(1.0, f64::max);
        let step = round_numbers(&[1.0, 2.0, 5.0]).find(|step| step * 5.0 >= most).unwrap_or(most);
        Self::Linear((0..=(most / step).ceil() as u32).map(|i| f64::from(i) * step).collect())
    }

    fn logarithmic(figures: &[f64]) -> Self {
        let least = figures.iter().copied().fold(f64::MAX, f64::min);
        let most = figures.iter().copied().fold(0.0, f64::max);
        let mut ticks: Vec<f64> = round_numbers(&[1.0, 3.0]).collect();
        let first = ticks.iter().rposition(|tick| *tick < least).unwrap_or(0);
        ticks.truncate(ticks.partition_point(|tick| *tick < most).max(1) + 1);
        Self::Logarithmic(ticks.split_off(first))
    }

    fn ticks(&self) -> &[f64] {
        let (Self::Linear(ticks) | Self::Logarithmic(ticks)) = self;
        ticks
    }

    fn y(&self, figure: f64) -> f64 {
        let (low, high) = (self.ticks()[0], self.ticks()[self.ticks().len() - 1]);
        let share = match self {
            Self::Linear(_) => figure / high,
            Self::Logarithmic(_) => (figure.max(low) / low).ln() / (high / low).ln(),
        };
        ((BOTTOM - (BOTTOM - TOP) * share) * 10.0).round() / 10.0
    }
}

/// These digits times each power of ten, rising.
fn round_numbers(digits: &[f64]) -> impl Iterator<Item = f64> {
    (-2..9).flat_map(move |power| digits.iter().map(move |digit| digit * 10f64.powi(power)))
}

fn number(figure: f64) -> String {
    match figure {
        ..100.0 => ((figure * 100.0).round() / 100.0).to_string(),
        _ => grouped(figure.round() as i64),
    }
}
