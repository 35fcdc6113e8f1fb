//! The conditions of a shop, and series of them in which one thing varies.

use serde::Serialize;

use crate::lab::words::counted;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Conditions {
    /// Buyers in flight over all instances.
    pub contenders: u32,
    pub events: u32,
    pub instances: u32,
    /// Added to each round trip to Postgres and the lock servers.
    pub latency_ms: f64,
    /// What else each sale does between its read and its write.
    pub work_ms: f64,
}

impl Default for Conditions {
    fn default() -> Self {
        Self { contenders: 20, events: 1, instances: 1, latency_ms: 0.0, work_ms: 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Contenders,
    Events,
    Instances,
    Latency,
    Work,
}

impl Axis {
    pub const ALL: [Self; 5] =
        [Self::Contenders, Self::Events, Self::Instances, Self::Latency, Self::Work];

    pub fn title(self) -> &'static str {
        match self {
            Self::Contenders => "Contenders",
            Self::Events => "Events",
            Self::Instances => "Instances",
            Self::Latency => "Latency to the servers",
            Self::Work => "Other work in each sale",
        }
    }

    /// "20", "0.5 ms".
    pub fn value(self, at: &Conditions) -> String {
        match self {
            Self::Contenders => at.contenders.to_string(),
            Self::Events => at.events.to_string(),
            Self::Instances => at.instances.to_string(),
            Self::Latency => format!("{} ms", at.latency_ms),
            Self::Work => format!("{} ms", at.work_ms),
        }
    }

    /// "20 contenders", "0.5 ms of latency".
    pub fn describe(self, at: &Conditions) -> String {
        match self {
            Self::Contenders => counted(at.contenders as usize, "contender"),
            Self::Events => counted(at.events as usize, "event"),
            Self::Instances => counted(at.instances as usize, "instance"),
            Self::Latency if at.latency_ms == 0.0 => "no added latency".into(),
            Self::Latency => format!("{} of latency", self.value(at)),
            Self::Work if at.work_ms == 0.0 => "no other work".into(),
            Self::Work => format!("{} of other work", self.value(at)),
        }
    }

    fn set(self, at: Conditions, value: f64) -> Conditions {
        match self {
            Self::Contenders => Conditions { contenders: value as u32, ..at },
            Self::Events => Conditions { events: value as u32, ..at },
            Self::Instances => Conditions { instances: value as u32, ..at },
            Self::Latency => Conditions { latency_ms: value, ..at },
            Self::Work => Conditions { work_ms: value, ..at },
        }
    }
}

#[derive(Clone, Debug)]
pub struct Sweep {
    pub axis: Axis,
    /// At least one, rising along the axis.
    pub stops: Vec<Conditions>,
}

impl Sweep {
    fn new(axis: Axis, values: &[f64], rest: Conditions) -> Self {
        Self { axis, stops: values.iter().map(|value| axis.set(rest, *value)).collect() }
    }

    /// The three that teach most: contention, distance and instances.
    pub fn tour() -> Vec<Self> {
        let usual = Conditions::default();
        vec![
            Self::new(Axis::Contenders, &[1.0, 2.0, 5.0, 20.0, 50.0], usual),
            Self::new(Axis::Latency, &[0.0, 0.5, 1.0, 2.0, 5.0], usual),
            Self::new(Axis::Instances, &[1.0, 2.0, 4.0], Conditions { latency_ms: 1.0, ..usual }),
        ]
    }

    /// Every combination, as sweeps along the axis that has the most values. An axis that has none
    /// keeps its default.
    pub fn grid(mut axes: Vec<(Axis, Vec<f64>)>) -> Vec<Self> {
        axes.retain(|(_, values)| !values.is_empty());
        for (_, values) in &mut axes {
            values.sort_by(f64::total_cmp);
            values.dedup();
        }
        axes.sort_by_key(|(_, values)| std::cmp::Reverse(values.len()));
        let mut rests = vec![Conditions::default()];
        let Some(((along, stops), others)) = axes.split_first() else {
            return vec![Self { axis: Axis::Contenders, stops: rests }];
        };
        for (axis, values) in others {
            rests = rests.iter().flat_map(|rest| Self::new(*axis, values, *rest).stops).collect();
        }
        rests.into_iter().map(|rest| Self::new(*along, stops, rest)).collect()
    }

    /// What does not vary: "1 event, 1 instance, no added latency, no other work".
    pub fn constants(&self) -> String {
        let fixed = Axis::ALL.into_iter().filter(|it| *it != self.axis || self.stops.len() == 1);
        fixed.map(|axis| axis.describe(&self.stops[0])).collect::<Vec<_>>().join(", ")
    }
}
