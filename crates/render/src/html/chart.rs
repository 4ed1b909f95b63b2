//! A stacked bar chart over time, as inline SVG. Labels are positioned in percentages and only the
//! bars are scaled, so the same SVG fits any page width.

use std::fmt::Write;

use askama::Template;
use crawltally_model::SECONDS_PER_DAY;
use jiff::{SignedDuration, Timestamp};

use super::table::{Cell, HtmlTable};
use super::widgets::Colour;
use crate::units::{compute_share, format_bytes, format_count, format_quantity};

/// The height of the plot area, in SVG user units.
const PLOT_HEIGHT: u64 = 400;

#[derive(Clone, Copy)]
pub enum Unit {
    Requests,
    Bytes,
}

impl Unit {
    fn format_value(self, value: u64) -> String {
        match self {
            Self::Requests => format_count(value),
            Self::Bytes => format_bytes(value),
        }
    }

    /// Formats an axis label, whose value is a round number.
    fn format_axis_label(self, value: u64) -> String {
        match (self, value) {
            (Self::Bytes, 1..) => format_bytes(value).replace(".0", ""),
            (_, 1_000_000..) => format!("{}M", value as f64 / 1e6),
            (_, 10_000..) => format!("{}k", value as f64 / 1e3),
            _ => format_count(value),
        }
    }
}

/// A time axis of equal steps, labelled in UTC.
#[derive(Clone, Copy)]
pub struct TimeAxis {
    pub from: Timestamp,
    pub step_seconds: i64,
}

impl TimeAxis {
    fn format_time(self, step: usize, format: &str) -> String {
        let offset = SignedDuration::from_secs(self.step_seconds * step as i64);
        let time = self.from.checked_add(offset).unwrap_or(Timestamp::MAX);
        time.strftime(format).to_string()
    }

    /// Formats the step length: `day`, `7 days`, `10 minutes`.
    fn format_step_length(self) -> String {
        let (unit_seconds, unit) = [(SECONDS_PER_DAY, "day"), (3_600, "hour"), (60, "minute")]
            .into_iter()
            .find(|(unit_seconds, _)| self.step_seconds % unit_seconds == 0)
            .unwrap_or((1, "second"));
        match self.step_seconds / unit_seconds {
            1 => unit.into(),
            count => format_quantity(count as u64, unit),
        }
    }

    /// Returns the index and label of each labelled step. Labels are evenly spaced, and on an axis
    /// of 100 days or more they fall at the start of a month.
    fn compute_ticks(self, step_count: usize) -> Vec<(usize, String)> {
        let span_seconds = self.step_seconds * step_count as i64;
        let (format, max_ticks) = match span_seconds / SECONDS_PER_DAY {
            400.. => ("%b %Y", 6),
            100.. => ("%b", 12),
            _ if self.step_seconds >= SECONDS_PER_DAY => ("%-d %b", 9),
            _ => ("%-d %b %H:%M", 4),
        };
        let mut ticks: Vec<_> = (0..step_count)
            .map(|step| (step, self.format_time(step, format)))
            .collect();
        ticks.dedup_by(|next, previous| next.1 == previous.1);
        if span_seconds >= 100 * SECONDS_PER_DAY
            && self.format_time(0, "%d") != "01"
            && ticks.len() > 1
        {
            ticks.remove(0);
        }
        let stride = ticks.len().div_ceil(max_ticks).max(1);
        ticks.into_iter().step_by(stride).collect()
    }
}

pub struct Series {
    pub name: &'static str,
    pub colour: Colour,
    /// One value per time step.
    pub values: Vec<u64>,
}

/// A stacked bar chart. It renders as an empty string if all its values are zero.
#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    caption: String,
    timeline: TimeAxis,
    unit: Unit,
    /// In stacking order, from the bottom up.
    series: Vec<Series>,
    step_count: usize,
    /// The difference in value between adjacent grid lines.
    grid_interval: u64,
    /// The value of the highest grid line.
    axis_max: u64,
}

impl Chart {
    /// `subject` names the measured quantity in the caption, such as "Requests".
    pub fn new(subject: &str, unit: Unit, timeline: TimeAxis, mut series: Vec<Series>) -> Self {
        series.retain(|series| series.values.iter().any(|&value| value > 0));
        let step_count = series
            .iter()
            .map(|series| series.values.len())
            .min()
            .unwrap_or(0);
        let sum_step = |step: usize| {
            let values = series.iter().map(|series| series.values[step]);
            values.fold(0, u64::saturating_add)
        };
        let max_total = (0..step_count).map(sum_step).max().unwrap_or(0);
        let grid_interval = choose_grid_interval(max_total);
        Self {
            caption: format!("{subject} per {}", timeline.format_step_length()),
            timeline,
            unit,
            series,
            step_count,
            grid_interval,
            axis_max: max_total
                .div_ceil(grid_interval)
                .saturating_mul(grid_interval),
        }
    }

    /// Appends `suffix` to the caption.
    pub fn with_caption_suffix(mut self, suffix: &str) -> Self {
        self.caption.push_str(suffix);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// Returns the chart's values as a table, for users who cannot hover.
    pub fn to_table(&self) -> HtmlTable {
        let names = self.series.iter().map(|series| series.name);
        let row = |step| {
            let values = self.series.iter();
            let values =
                values.map(|series| Cell::number(self.unit.format_value(series.values[step])));
            let is_daily = self.timeline.step_seconds >= SECONDS_PER_DAY;
            let format = if is_daily { "%F" } else { "%F %H:%M" };
            let date = Cell::text(&self.timeline.format_time(step, format));
            [date].into_iter().chain(values).collect()
        };
        HtmlTable::from_rows(
            self.caption.clone(),
            ["From"].into_iter().chain(names).collect(),
            (0..self.step_count).map(row).collect(),
        )
    }

    /// Returns each grid line's distance from the top, in percent, and its label.
    fn compute_grid_lines(&self) -> impl Iterator<Item = (f64, String)> {
        (0..=self.axis_max / self.grid_interval).map(|line| {
            let value = line * self.grid_interval;
            let y_percent = 100.0 - 100.0 * compute_share(value, self.axis_max);
            (y_percent, self.unit.format_axis_label(value))
        })
    }

    /// Returns each tick's distance from the left, in percent, and its label.
    fn compute_ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let ticks = self.timeline.compute_ticks(self.step_count).into_iter();
        ticks.map(|(step, label)| (100.0 * (step as f64 + 0.5) / self.step_count as f64, label))
    }

    /// Returns the bar width as a fraction of one step. A few bars stay narrow. From 150 bars on
    /// there are no gaps, because sub-pixel gaps cause aliasing.
    fn compute_bar_width(&self) -> f64 {
        match self.step_count {
            150.. => 1.0,
            step_count => (step_count as f64 * 0.06).min(0.76),
        }
    }

    /// Returns each series with its SVG path. A bar is one vertical stroke, which takes a third of
    /// the bytes of a rectangle.
    fn build_paths(&self) -> impl Iterator<Item = (&Series, String)> {
        let compute_y = |value| {
            PLOT_HEIGHT - (compute_share(value, self.axis_max) * PLOT_HEIGHT as f64).ceil() as u64
        };
        let mut totals = vec![0_u64; self.step_count];
        self.series.iter().map(move |series| {
            let mut path = String::new();
            for (step, (total, value)) in totals.iter_mut().zip(&series.values).enumerate() {
                let bottom_y = compute_y(*total);
                *total = total.saturating_add(*value);
                let top_y = compute_y(*total);
                if top_y < bottom_y {
                    write!(path, "M{step} {top_y}v{}", bottom_y - top_y)
                        .expect("writing to a String cannot fail");
                }
            }
            (series, path)
        })
    }

    /// Returns the tooltip values for the page's script, separated by `|`. A zero is left empty.
    fn format_tooltip_values(&self, series: &Series) -> String {
        let format_value = |&value: &u64| match value {
            0 => String::new(),
            _ => self.unit.format_value(value),
        };
        Vec::from_iter(series.values.iter().map(format_value)).join("|")
    }
}

/// Returns the smallest of 1, 2, 5, 10, 20, ... that reaches `max_total` within five intervals.
fn choose_grid_interval(max_total: u64) -> u64 {
    (0..=18)
        .flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)))
        .find(|&grid_interval| max_total.div_ceil(grid_interval) <= 5)
        .expect("five times the largest interval exceeds u64::MAX")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_chart(from: &str, step_seconds: i64, series: &[&[u64]]) -> Chart {
        let series = series.iter().map(|values| Series {
            name: "Series",
            colour: Colour::Blue,
            values: values.to_vec(),
        });
        let from = from.parse().unwrap();
        let timeline = TimeAxis { from, step_seconds };
        Chart::new("Requests", Unit::Requests, timeline, series.collect())
    }

    #[test]
    fn bars_are_stacked_on_a_rounded_axis() {
        let chart = create_chart(
            "2026-12-01T00:00Z",
            SECONDS_PER_DAY,
            &[&[10, 0], &[0, 0], &[25, 20]],
        );
        let axis: Vec<_> = chart.compute_grid_lines().map(|(_, label)| label).collect();
        assert_eq!(axis, ["0", "10", "20", "30", "40"]);
        let paths: Vec<_> = chart.build_paths().map(|(_, path)| path).collect();
        assert_eq!(paths, ["M0 300v100", "M0 50v250M1 200v200"]);
        assert_eq!(chart.caption, "Requests per day");
    }

    #[test]
    fn long_axis_labels_the_start_of_each_month() {
        let chart = create_chart("2026-01-20T00:00Z", SECONDS_PER_DAY, &[&[1; 110]]);
        let ticks = chart.timeline.compute_ticks(chart.step_count);
        assert_eq!(ticks[..2], [(12, "Feb".into()), (40, "Mar".into())]);
    }

    #[test]
    fn zero_and_maximum_values_render() {
        let render_chart = |series| create_chart("2026-12-01T00:00Z", 600, series).to_string();
        assert_eq!(render_chart(&[&[0]]), "");
        assert!(render_chart(&[&[u64::MAX], &[u64::MAX]]).contains("M0 0v400"));
    }
}
