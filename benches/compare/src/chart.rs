//! Draws size against speed, as SVG.

use std::fmt::Write;

const PANEL: (f64, f64) = (560.0, 440.0);
const MARGIN: (f64, f64, f64, f64) = (52.0, 60.0, 34.0, 44.0);

pub struct Panel {
    pub title: String,
    pub speed_label: &'static str,
    /// Name, compression ratio, speed.
    pub points: Vec<(&'static str, f64, f64)>,
}

/// Panels two abreast.
pub fn draw(panels: &[Panel]) -> String {
    let (width, height) = (2.0 * PANEL.0, panels.len().div_ceil(2) as f64 * PANEL.1);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='11'>\n\
         <rect width='{width}' height='{height}' fill='white'/>\n"
    );
    for (number, panel) in panels.iter().enumerate() {
        let (x, y) = ((number % 2) as f64 * PANEL.0, (number / 2) as f64 * PANEL.1);
        writeln!(svg, "<g transform='translate({x} {y})'>\n{}</g>", draw_panel(panel).unwrap()).unwrap();
    }
    svg + "</svg>\n"
}

/// Round steps from 0 to just past `max`.
fn ticks(max: f64) -> Vec<f64> {
    let unit = 10f64.powf((max / 8.0).log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * unit).into_iter().find(|step| max / step <= 8.0).unwrap();
    (0..=(1.04 * max / step).ceil() as u32).map(|tick| f64::from(tick) * step).collect()
}

fn draw_panel(panel: &Panel) -> Result<String, std::fmt::Error> {
    let (left, right, top, bottom) = (MARGIN.0, PANEL.0 - MARGIN.1, MARGIN.2, PANEL.1 - MARGIN.3);
    let mut xs = ticks(panel.points.iter().map(|point| point.1).fold(0.0, f64::max));
    // The labels need the room more than the ratios below the least do.
    let least = panel.points.iter().map(|point| point.1).fold(f64::INFINITY, f64::min);
    xs.drain(..xs.partition_point(|&tick| tick <= 0.8 * least) - 1);
    let ys = ticks(panel.points.iter().map(|point| point.2).fold(0.0, f64::max));
    let x_of = |ratio: f64| left + (right - left) * (ratio - xs[0]) / (xs[xs.len() - 1] - xs[0]);
    let y_of = |speed: f64| bottom - (bottom - top) * speed / ys[ys.len() - 1];
    let title = panel.title.replace('&', "&amp;").replace('<', "&lt;");
    let mut svg = format!("<text x='{left}' y='22' font-size='14' font-weight='bold'>{title}</text>\n");
    for (tick, x) in xs.iter().map(|&tick| (tick, x_of(tick))) {
        writeln!(svg, "<path d='M{x:.1} {top}V{bottom}' stroke='#e8e8e8'/><text x='{x:.1}' y='{}' text-anchor='middle'>{tick}</text>", bottom + 14.0)?;
    }
    for (tick, y) in ys.iter().map(|&tick| (tick, y_of(tick))) {
        writeln!(svg, "<path d='M{left} {y:.1}H{right}' stroke='#e8e8e8'/><text x='{}' y='{:.1}' text-anchor='end'>{tick}</text>", left - 5.0, y + 4.0)?;
    }
    writeln!(svg, "<text x='{}' y='{}' text-anchor='middle'>compression ratio on disk (right is smaller)</text>", (left + right) / 2.0, bottom + 31.0)?;
    writeln!(svg, "<text transform='translate(14 {}) rotate(-90)' text-anchor='middle'>{}</text>", (top + bottom) / 2.0, panel.speed_label)?;

    // Each label takes the nearest spot that covers no point and no earlier label.
    let mut taken: Vec<[f64; 4]> = panel.points.iter().map(|point| [x_of(point.1) - 4.0, y_of(point.2) - 4.0, 8.0, 8.0]).collect();
    for &(name, ratio, speed) in &panel.points {
        let (x, y, width) = (x_of(ratio), y_of(speed), 6.2 * name.len() as f64);
        let shifts = [0.0, -9.0, 9.0, -18.0, 18.0, -28.0, 28.0, -40.0, 40.0, -52.0, 52.0, -64.0, 64.0, -76.0, 76.0];
        let mut spots = shifts.into_iter().flat_map(|shift| [x + 8.0, x - 8.0 - width].map(|start| [start, y + shift - 6.0, width, 12.0]));
        let overlap = |a: &[f64; 4], b: &[f64; 4]| a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
        let free = |spot: &[f64; 4]| spot[0] > left && spot[0] + width < PANEL.0 && spot[1] + 12.0 < bottom && !taken.iter().any(|other| overlap(spot, other));
        let spot = spots.find(free).unwrap_or([(x + 8.0).min(right - width), y + 8.0, width, 12.0]);
        taken.push(spot);
        let colour = if name.starts_with("gzstore") { "#c2410c" } else { "#475569" };
        let (edge, anchor) = if spot[0] > x { (spot[0], "start") } else { (spot[0] + width, "end") };
        writeln!(svg, "<path d='M{x:.1} {y:.1}L{edge:.1} {:.1}' stroke='{colour}' stroke-width='0.5'/>", spot[1] + 6.0)?;
        writeln!(svg, "<circle cx='{x:.1}' cy='{y:.1}' r='4' fill='{colour}'/>")?;
        writeln!(svg, "<text x='{edge:.1}' y='{:.1}' text-anchor='{anchor}' fill='{colour}'>{name}</text>", spot[1] + 10.0)?;
    }
    Ok(svg)
}
