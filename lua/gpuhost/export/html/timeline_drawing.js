// Draws a timeline. The work depends on the number of pixels, and hardly on that of events.

const [LANE_HEIGHT, TRACK_GAP, AXIS_HEIGHT, OVERVIEW_HEIGHT] = [17, 6, 22, 24];

/** A time with as many digits as tell it from its neighbours at a step. */
function tickLabel(ns, step, last) {
  const unit = clamp(Math.floor(Math.log10(Math.max(1, last)) / 3), 0, TIME_UNITS.length - 1);
  const digits = Math.max(0, 3 * unit - Math.floor(Math.log10(step) + 1e-9));
  return `${(ns / 1000 ** unit).toFixed(digits)} ${TIME_UNITS[unit]}`;
}

function ticksOf(view) {
  const step = Math.max(1, roundStep((120 * (view.to - view.from)) / view.plotWidth));
  const ticks = [];
  for (let ns = Math.ceil(view.from / step) * step; ns <= view.to && ticks.length < 100; ns += step) {
    ticks.push([Math.round(view.x(ns)), tickLabel(Math.abs(ns), step, view.to)]);
  }
  return ticks;
}

/** Events narrower than a pixel share it. Its height then shows how much of that time was occupied. */
function drawLane(context, view, lane, y) {
  const { trace } = view;
  const nsPerPixel = (view.to - view.from) / view.plotWidth;
  const right = view.left + view.plotWidth;
  for (
    let position = trace.positionAt(lane, view.from), drawnTo = view.left;
    position < lane.events.length && drawnTo < right;
  ) {
    const event = lane.events[position];
    if (trace.start[event] > view.to) break;
    let kind = trace.kind(event);
    const from = Math.max(drawnTo, Math.floor(view.x(trace.start[event])));
    const width = Math.max(1, Math.min(right, Math.floor(view.x(trace.end[event]))) - from);
    const [fromNs, toNs] = [view.time(from), view.time(from + width)];
    const next = width > 1 ? position + 1 : trace.positionAt(lane, toNs, position + 1);
    let height = LANE_HEIGHT - 1;
    if (width === 1 && kind.category !== MARK) {
      height *= clamp((trace.busyUntil(lane, toNs) - trace.busyUntil(lane, fromNs)) / nsPerPixel, 0.3, 1);
    }
    if (view.wanted && lane.matchesBefore[next] > lane.matchesBefore[position]) {
      kind = trace.kind(
        lane.events[firstWhere(next, (i) => lane.matchesBefore[i + 1] > lane.matchesBefore[position], position)],
      );
    }
    context.globalAlpha = view.wanted && !kind.isMatch ? 0.18 : 1;
    context.fillStyle = kind.category === MARK ? theme.accent : theme.fills.get(kind.hue);
    context.fillRect(from, y + LANE_HEIGHT - 1 - height, width > 3 ? width - 1 : width, height);
    context.fillStyle = theme.text;
    writeWithin(context, kind.label, from + 4, y + LANE_HEIGHT / 2, width - 8);
    [position, drawnTo] = [next, from + width];
  }
  context.globalAlpha = 1;
}

/** The highest value within each pixel. */
function drawCurve(context, view, { x, y, peak }, top, height) {
  context.fillStyle = theme.fills.get(HUES[0]);
  let position = firstWhere(x.length, (i) => x[i] > view.from);
  for (let pixel = view.left; pixel < view.left + view.plotWidth; pixel++) {
    let highest = y[position - 1] ?? 0;
    for (const until = view.time(pixel + 1); x[position] <= until; position++) highest = Math.max(highest, y[position]);
    context.fillRect(pixel, top + height, 1, (-height * Math.max(0, highest)) / peak);
  }
}

function drawTrack(context, view, track, height) {
  const top = track.top - view.scroll;
  const isVisible = (y, size) => y + size > 0 && y < height;
  if (!isVisible(top, track.height)) return;
  context.fillStyle = theme.line;
  context.fillRect(0, top + track.height + TRACK_GAP / 2, view.left + view.plotWidth, 1);
  context.fillStyle = theme.text;
  const fold = track.lanes.length > 1 ? (track.isFolded ? "▸ " : "▾ ") : "";
  const titleTop = clamp(AXIS_HEIGHT + 2, top, top + track.height - LANE_HEIGHT);
  writeWithin(context, fold + track.title, 8, titleTop + LANE_HEIGHT / 2, view.left - 12);
  if (track.curve) drawCurve(context, view, track.curve, top, track.height);
  track.lanes.slice(0, track.isFolded ? 1 : undefined).forEach((lane, i) => {
    if (isVisible(top + i * LANE_HEIGHT, LANE_HEIGHT)) drawLane(context, view, lane, top + i * LANE_HEIGHT);
  });
}

/** Outlines the selected event and those linked to it, and joins their starts. */
function drawSelection(context, view) {
  const boxOf = (event) => {
    const [from, to] = [view.trace.start[event], view.trace.end[event]].map((ns) => clamp(view.x(ns), -1e6, 1e6));
    return [from, view.topOf(event) - view.scroll, Math.max(1, to - from), LANE_HEIGHT - 1];
  };
  const own = boxOf(view.selected);
  context.save();
  context.beginPath();
  context.rect(view.left, 0, view.plotWidth, 1e5);
  context.clip();
  context.beginPath();
  context.rect(...own);
  for (const box of view.linked.slice(0, 500).map(boxOf)) {
    context.rect(...box);
    context.moveTo(own[0], own[1] + LANE_HEIGHT / 2);
    context.lineTo(box[0], box[1] + LANE_HEIGHT / 2);
  }
  Object.assign(context, { strokeStyle: theme.text, lineWidth: 1.25 }).stroke();
  context.restore();
}

function drawTimeline(view, height) {
  const context = freshContext(view.canvas, height);
  const ticks = ticksOf(view);
  context.fillStyle = theme.band;
  context.fillRect(0, 0, view.left, height);
  for (const [x] of ticks) context.fillRect(x, 0, 1, height);
  for (const track of view.tracks) drawTrack(context, view, track, height);
  if (view.selected !== null) drawSelection(context, view);

  context.fillStyle = theme.band;
  context.fillRect(0, 0, view.left + view.plotWidth, AXIS_HEIGHT);
  context.fillStyle = theme.faint;
  for (const [x, label] of ticks) {
    context.fillRect(x, AXIS_HEIGHT - 8, 1, 8);
    context.fillText(label, x + 4, AXIS_HEIGHT / 2);
  }
  if (view.ruler && Math.max(...view.ruler) >= view.from && Math.min(...view.ruler) <= view.to) {
    const [from, to] = view.ruler.map((ns) => clamp(view.x(ns), view.left, view.left + view.plotWidth));
    Object.assign(context, { fillStyle: theme.accent, globalAlpha: 0.2 }).fillRect(from, 0, to - from, height);
    context.globalAlpha = 1;
    context.fillText(duration(Math.abs(view.ruler[1] - view.ruler[0])), 8, AXIS_HEIGHT / 2);
  }
}

/** The whole trace: how busy the devices were, or else the host, and which part is in view. */
function drawOverview(view) {
  const context = freshContext(view.overview, OVERVIEW_HEIGHT);
  const { trace, left, plotWidth } = view;
  const own = trace.tracks.filter((track) => track.key[0] >= 0);
  const devices = own.filter((track) => track.key[0] === 0);
  if (view.activity?.length !== plotWidth) {
    const lanes = (devices.length ? devices : own).map((track) => track.lanes[0]);
    const step = trace.length / plotWidth;
    const busyUntil = (pixel) => lanes.reduce((sum, lane) => sum + trace.busyUntil(lane, pixel * step), 0);
    view.activity = Array.from({ length: plotWidth }, (_, pixel) => (busyUntil(pixel + 1) - busyUntil(pixel)) / step);
  }
  const most = Math.max(1, ...view.activity);
  context.fillStyle = theme.band;
  context.fillRect(left + 1, 0, plotWidth, OVERVIEW_HEIGHT);
  context.fillStyle = theme.faint;
  context.fillText(devices.length ? "Device activity" : "Host activity", 9, OVERVIEW_HEIGHT / 2);
  context.fillStyle = theme.fills.get(HUES[0]);
  view.activity.forEach((busy, pixel) =>
    context.fillRect(left + 1 + pixel, OVERVIEW_HEIGHT, 1, (-OVERVIEW_HEIGHT * busy) / most),
  );
  const [from, to] = [view.from, view.to].map((ns) => left + (plotWidth * ns) / trace.length);
  context.strokeStyle = theme.accent;
  context.strokeRect(from + 0.5, 0.5, Math.max(1, to - from), OVERVIEW_HEIGHT - 1);
}
