// The timeline's view, and how the mouse and the keys move it.

const [SHORTEST_VIEW_NS, CURVE_HEIGHT] = [20, 36];
const TIMELINE_HINT =
  "Scroll or W/S zooms, drag or A/D pans, Shift-drag measures, a click selects, a double click fits. " +
  "Events below a pixel are as tall as the time they fill.";

class Timeline {
  constructor(trace, memory) {
    Object.assign(this, { trace, from: 0, to: trace.length, selected: null, linked: [], wanted: "", ruler: null });
    const curves = memory.map((curve) => ({ title: `Memory, ${curve.name}`, lanes: [], curve }));
    this.tracks = [...curves, ...trace.tracks];
    this.canvas = h("canvas", { tabIndex: 0, ariaLabel: "Timeline" });
    this.overview = h("canvas", { className: "overview" });
    this.spacer = h("div", {}, this.canvas);
    this.scroller = h("div", { className: "scroller" }, this.spacer);
    [this.span, this.matches, this.details] = [h("output"), h("span", { className: "hint" }), h("div")];
    this.redraw = keepDrawn(this.scroller, () => this.draw());
    this.scroller.onscroll = this.redraw;
    addEventListener("resize", this.redraw);
    this.layOut();
    this.listen();
  }

  layOut() {
    let top = AXIS_HEIGHT + TRACK_GAP / 2;
    for (const track of this.tracks) {
      track.top = top;
      track.height = track.curve ? CURVE_HEIGHT : LANE_HEIGHT * (track.isFolded ? 1 : track.lanes.length);
      top += track.height + TRACK_GAP;
    }
    this.spacer.style.height = `${top}px`;
    this.redraw();
  }

  draw() {
    const longestTitle = this.tracks.reduce((most, track) => Math.max(most, track.title.length), 0);
    this.left = Math.round(Math.min(6 * longestTitle + 30, this.canvas.clientWidth / 3));
    this.plotWidth = Math.max(1, this.canvas.clientWidth - this.left);
    this.scroll = this.scroller.scrollTop;
    drawTimeline(this, this.scroller.clientHeight);
    drawOverview(this);
    this.span.value = `${duration(this.to - this.from)} from ${duration(this.from)}`;
    Object.assign(this.span.dataset, { from: this.from, to: this.to });
  }

  x(ns) {
    return this.left + ((ns - this.from) * this.plotWidth) / (this.to - this.from);
  }

  time(x) {
    return this.from + ((x - this.left) * (this.to - this.from)) / this.plotWidth;
  }

  topOf(event) {
    const { track } = this.trace.kind(event);
    return track.top + (track.isFolded ? 0 : LANE_HEIGHT * Math.max(0, this.trace.laneOf[event]));
  }

  /** Shows a span, or the nearest that lies within the trace. */
  show(from, to) {
    const length = Math.min(this.trace.length, Math.max(SHORTEST_VIEW_NS, to - from));
    this.from = clamp((from + to - length) / 2, 0, this.trace.length - length);
    this.to = this.from + length;
    this.redraw();
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    const allowed = Math.max(factor, SHORTEST_VIEW_NS / (this.to - this.from));
    this.show(around + (this.from - around) * allowed, around + (this.to - around) * allowed);
  }

  pan(pixels) {
    const ns = this.time(pixels) - this.time(0);
    this.show(this.from + ns, this.to + ns);
  }

  fit(event, margin) {
    const [from, to] = [this.trace.start[event], this.trace.end[event]];
    this.show(from - margin * (to - from), to + margin * (to - from));
  }

  select(event) {
    const { trace } = this;
    this.selected = event;
    this.linked = event === null ? [] : trace.linkedTo(event);
    this.details.replaceChildren();
    if (event !== null) {
      const [first] = this.linked;
      const launch =
        first === undefined
          ? []
          : trace.kind(event).category >= KERNEL
            ? ["Launch", `${trace.kind(first).name}, ${duration(trace.start[event] - trace.start[first])} earlier`]
            : ["Launched", this.linked.length > 1 ? counted(this.linked.length, "event") : trace.kind(first).name];
      this.details.append(definitions([["Selected", trace.kind(event).name], ...trace.describe(event), launch]));
    }
    this.redraw();
  }

  /** Fades what lacks a text in its name. With `isWhole`, the text must be all of the name. */
  search(wanted, isWhole = false) {
    const { trace } = this;
    let [count, ns] = [0, 0];
    this.wanted = wanted;
    for (const kind of trace.kinds) {
      kind.isMatch = isWhole ? kind.name === wanted : wanted !== "" && kind.name.toLowerCase().includes(wanted);
    }
    for (const lane of trace.tracks.flatMap((track) => track.lanes)) {
      lane.matchesBefore ??= new Uint32Array(lane.events.length + 1);
      lane.events.forEach((event, i) => {
        const { isMatch } = trace.kind(event);
        lane.matchesBefore[i + 1] = lane.matchesBefore[i] + isMatch;
        count += isMatch && event < trace.ownCount;
        ns += isMatch && event < trace.ownCount ? trace.end[event] - trace.start[event] : 0;
      });
    }
    this.matches.textContent =
      wanted && `${counted(count, "event")}, ${duration(ns)}${count ? "; Enter goes to the next" : ""}`;
    this.redraw();
  }

  /** Goes to the first match after the selected event, or else to the first of all. */
  nextMatch() {
    const { trace, selected } = this;
    const isBefore = (a, b) => b === null || (trace.start[a] - trace.start[b] || a - b) < 0;
    let [first, next] = [null, null];
    for (let event = 0; event < trace.ownCount; event++) {
      if (!trace.kind(event).isMatch) continue;
      if (isBefore(event, first)) first = event;
      if (selected !== null && isBefore(selected, event) && isBefore(event, next)) next = event;
    }
    if (first === null) return;
    this.select(next ?? first);
    this.fit(this.selected, 2);
    this.scroller.scrollTop = this.topOf(this.selected) - this.scroller.clientHeight / 2;
  }

  /** The track under the pointer, and the event there or within two pixels. */
  under({ offsetX, offsetY }) {
    const y = offsetY + this.scroll;
    const track = offsetY > AXIS_HEIGHT && this.tracks.find((each) => y >= each.top && y < each.top + each.height);
    const lane = track && offsetX >= this.left && track.lanes[Math.floor((y - track.top) / LANE_HEIGHT)];
    for (const reach of lane ? [0, 2] : []) {
      const event = lane.events[this.trace.positionAt(lane, this.time(offsetX - reach))];
      if (this.trace.start[event] <= this.time(offsetX + reach)) return { track, event };
    }
    return { track, event: null };
  }

  hover(pointer) {
    const { track, event } = this.under(pointer);
    if (event !== null) return showTip(pointer, this.trace.kind(event).name, this.trace.describe(event));
    if (!track?.curve || pointer.offsetX < this.left) return hideTip();
    const { x, y, peak } = track.curve;
    const value = y[firstWhere(x.length, (i) => x[i] > this.time(pointer.offsetX)) - 1] ?? 0;
    showTip(pointer, track.title, [
      ["Allocated", bytes(value)],
      ["Peak", bytes(peak)],
    ]);
  }

  click(pointer) {
    const { track, event } = this.under(pointer);
    if (pointer.offsetX >= this.left) return this.select(event);
    if (track) track.isFolded = !track.isFolded;
    this.layOut();
  }

  /** Once all is in view, turning the wheel further scrolls the page. */
  wheel(event) {
    const unit = event.deltaMode ? 30 : 1;
    const isWhole = this.to - this.from >= this.trace.length;
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
      this.pan(unit * (event.deltaX || event.deltaY));
    else if (event.offsetX < this.left || (isWhole && event.deltaY > 0 && !event.ctrlKey)) return;
    else
      this.zoom(Math.exp(clamp(unit * event.deltaY * (event.ctrlKey ? 0.01 : 0.003), -1, 1)), this.time(event.offsetX));
    event.preventDefault();
    hideTip();
  }

  drag(down) {
    const { canvas } = this;
    let [last, hasMoved] = [down, false];
    const anchor = this.time(down.offsetX);
    this.ruler = null;
    canvas.setPointerCapture(down.pointerId);
    hideTip();
    canvas.onpointermove = (pointer) => {
      hasMoved ||= Math.hypot(pointer.clientX - down.clientX, pointer.clientY - down.clientY) > 3;
      if (!hasMoved) return;
      if (down.shiftKey) {
        this.ruler = [anchor, this.time(pointer.offsetX)];
        this.redraw();
      } else {
        this.pan(last.clientX - pointer.clientX);
        this.scroller.scrollTop += last.clientY - pointer.clientY;
      }
      last = pointer;
    };
    canvas.onpointerup = canvas.onpointercancel = (up) => {
      if (this.ruler) this.show(Math.min(...this.ruler), Math.max(...this.ruler));
      else if (!hasMoved && up.type === "pointerup") this.click(up);
      this.ruler = canvas.onpointerup = canvas.onpointercancel = null;
      canvas.onpointermove = (pointer) => this.hover(pointer);
    };
  }

  listen() {
    const { canvas, overview } = this;
    const keys = {
      w: () => this.zoom(0.7),
      s: () => this.zoom(1 / 0.7),
      a: () => this.pan(-80),
      d: () => this.pan(80),
    };
    Object.assign(keys, {
      "+": keys.w,
      "-": keys.s,
      ArrowLeft: keys.a,
      ArrowRight: keys.d,
      Escape: () => this.select(null),
    });
    addEventListener("keydown", (event) => {
      const isMeant = event.target === canvas || (canvas.matches(":hover") && event.target.tagName !== "INPUT");
      if (isMeant && !event.ctrlKey && !event.metaKey && !event.altKey) keys[event.key]?.();
    });
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    canvas.onpointerdown = (pointer) => {
      if (pointer.button === 0) this.drag(pointer);
    };
    canvas.onpointermove = (pointer) => this.hover(pointer);
    canvas.onpointerleave = hideTip;
    canvas.ondblclick = () => this.selected === null || this.fit(this.selected, 0.05);
    overview.onpointerdown = overview.onpointermove = (pointer) => {
      const [middle, half] = [
        ((pointer.offsetX - this.left) / this.plotWidth) * this.trace.length,
        (this.to - this.from) / 2,
      ];
      if (pointer.buttons === 1) this.show(middle - half, middle + half);
    };
  }
}

/** Returns what the tables link to, or undefined if there is no event. */
function showTimeline(reports, memory) {
  const firstNs = data("first_ns");
  const trace = new Trace(reports, firstNs);
  if (!trace.ownCount) return undefined;
  const { section, toolbar } = addSection("timeline", "Timeline");
  const view = new Timeline(trace, memory);
  const box = searchBox("Find events", (wanted) => view.search(wanted));
  box.onkeydown = (event) => {
    if (event.key === "Enter") view.nextMatch();
  };
  toolbar.append(
    h("button", { ariaLabel: "Zoom in", onclick: () => view.zoom(0.5) }, "+"),
    h("button", { ariaLabel: "Zoom out", onclick: () => view.zoom(2) }, "−"),
    h("button", { onclick: () => view.show(0, trace.length) }, "Show all"),
    view.span,
    box,
    view.matches,
  );
  const hints = [
    `${counted(trace.ownCount, "event")}.`,
    trace.hidden ? `${number(trace.hidden)} lie more than ${MOST_LANES} deep and are not drawn.` : "",
    reports.timeline ? `The kernels' times are unknown, so they are laid ${reports.timeline}.` : "",
    TIMELINE_HINT,
  ];
  section.append(view.overview, view.scroller, view.details, h("p", { className: "hint" }, hints.join(" ")));
  return {
    find(name) {
      box.value = name;
      view.search(name, true);
      box.focus({ preventScroll: true });
      section.scrollIntoView({ block: "nearest" });
    },
    /** The start is in the run's own time. */
    showSpan(startNs, lengthNs) {
      view.ruler = [startNs - firstNs, startNs - firstNs + lengthNs];
      view.show(view.ruler[0] - lengthNs / 4, view.ruler[1] + lengthNs / 4);
      section.scrollIntoView({ block: "nearest" });
    },
  };
}
