//! Draws sweeps: latency against throughput, in one panel for each percentile of each latency.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use plotters::{coord::Shift, prelude::*};
use serde::Deserialize;

use super::{Output, options::Saved, sweep::FORMAT_VERSION, tally::Percentiles};
use crate::cli::output::Plain;

/// Okabe and Ito's, which the colour-blind can tell apart. No more sweeps fit in a picture.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

const FONT: &str = "sans-serif";
const PANELS_SIZE: (u32, u32) = (960, 560);
const LEGEND_LINE: i32 = 20;

/// In milliseconds. A logarithmic axis has no 0, so what lies outside is drawn at these.
const LATENCY_BOUNDS: (f64, f64) = (1e-3, 1e8);

/// One sweep, as far as it is drawn.
#[derive(Deserialize)]
pub struct Curve {
    #[serde(skip)]
    label: String,
    steps: Vec<Point>,
}

#[derive(Deserialize)]
struct Point {
    rate: u32,
    produce: Produced,
    end_to_end_ms: Percentiles,
}

#[derive(Deserialize)]
struct Produced {
    megabytes_per_second: f64,
    latency_ms: Percentiles,
}

const TITLES: [&str; 6] = [
    "produce, p50",
    "produce, p99",
    "produce, p99.9",
    "end to end, p50",
    "end to end, p99",
    "end to end, p99.9",
];

impl Point {
    /// In the order of [`TITLES`].
    fn latencies(&self) -> [f64; 6] {
        let (acks, whole) = (&self.produce.latency_ms, &self.end_to_end_ms);
        [
            acks.p50,
            acks.p99,
            acks.p99_9,
            whole.p50,
            whole.p99,
            whole.p99_9,
        ]
        .map(|ms| ms.clamp(LATENCY_BOUNDS.0, LATENCY_BOUNDS.1))
    }
}

impl Curve {
    pub fn parse(label: &str, json: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        const FOREIGN: &str = "it is not the JSON of a finished `bobbin bench sweep`";
        let Versioned { version } = serde_json::from_str(json).context(FOREIGN)?;
        ensure!(
            version == FORMAT_VERSION,
            "it has version {version}, and this program reads version {FORMAT_VERSION}"
        );
        let mut curve: Self = serde_json::from_str(json).context(FOREIGN)?;
        ensure!(!curve.steps.is_empty(), "it has no steps");
        curve.steps.sort_by_key(|step| step.rate);
        curve.label = Plain(label).to_string();
        Ok(curve)
    }
}

pub fn redraw(sweeps: &[Saved], picture: &Path) -> anyhow::Result<()> {
    let read = |Saved { label, path }: &Saved| {
        let parse = |bytes: Vec<u8>| Curve::parse(label, &encoding_rs::UTF_8.decode(&bytes).0);
        let curve = fs::read(path).map_err(Into::into).and_then(parse);
        curve.with_context(|| format!("cannot read {path:?}"))
    };
    let svg = draw(&sweeps.iter().map(read).collect::<Result<Vec<_>, _>>()?)?;
    Output::create(Some(picture))?.write(&svg)
}

/// The picture as SVG. Its panels have the same axes.
pub fn draw(curves: &[Curve]) -> anyhow::Result<String> {
    let most = COLOURS.len();
    ensure!(curves.len() <= most, "a plot has at most {most} sweeps");
    let legend_height = LEGEND_LINE * curves.len() as i32 + LEGEND_LINE / 2;
    let size = (PANELS_SIZE.0, PANELS_SIZE.1 + legend_height as u32);
    let mut svg = String::new();
    {
        let picture = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        picture.fill(&WHITE)?;
        let (legend, panels) = picture.split_vertically(legend_height);
        for ((curve, colour), line) in curves.iter().zip(COLOURS).zip(0..) {
            let top = LEGEND_LINE * line + LEGEND_LINE / 2;
            legend.draw(&Circle::new((20, top + 6), 5, colour.filled()))?;
            legend.draw(&Text::new(&*curve.label, (32, top), (FONT, 18)))?;
        }
        for (index, panel) in panels.split_evenly((2, 3)).iter().enumerate() {
            draw_panel(panel, index, curves)?;
        }
        picture.present()?;
    }
    Ok(svg)
}

fn draw_panel(
    panel: &DrawingArea<SVGBackend, Shift>,
    index: usize,
    curves: &[Curve],
) -> anyhow::Result<()> {
    let points = || curves.iter().flat_map(|curve| &curve.steps);
    let rate = |point: &Point| point.produce.megabytes_per_second.clamp(0.0, 1e9);
    let fastest = points().map(rate).fold(1e-3, f64::max);
    let latencies = || points().flat_map(Point::latencies);
    let low = latencies().fold(f64::MAX, f64::min).log10().floor();
    let high = latencies().fold(0.0, f64::max).log10().floor() + 1.0;
    // A little beyond the powers of ten, so that rounding costs neither of them its label.
    let decades = 10_f64.powf(low - 0.01)..10_f64.powf(high + 0.01);
    let mut chart = ChartBuilder::on(panel)
        .caption(TITLES[index], (FONT, 18))
        .margin(10)
        .x_label_area_size(36)
        .y_label_area_size(54)
        .build_cartesian_2d(0.0..fastest * 1.05, decades.log_scale())?;
    // Steps of a tenth are not exact in binary.
    let number = |value: &f64| (*value as f32).to_string();
    chart
        .configure_mesh()
        .x_desc("MB/s")
        .y_desc("ms")
        .x_labels(6)
        .y_labels(8)
        .x_label_formatter(&number)
        .y_label_formatter(&number)
        .label_style((FONT, 15))
        .light_line_style(TRANSPARENT)
        .set_all_tick_mark_size(3)
        .draw()?;
    for (curve, colour) in curves.iter().zip(COLOURS) {
        let line = (curve.steps.iter()).map(|point| (rate(point), point.latencies()[index]));
        let style = colour.filled().stroke_width(2);
        chart.draw_series(LineSeries::new(line, style).point_size(3))?;
    }
    Ok(())
}
