// Charts with two axes, in SVG. An axis is { title, low, high, format, isLog, isBinary, isWhole, ticks }.

const CHART_MARGIN = { left: 70, right: 28, top: 22, bottom: 36 };

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** An axis that holds the values, with a little room around them. A linear one starts at `options.low` if given. */
function axisFor(values, options) {
  const least = values.reduce((a, b) => Math.min(a, b), Infinity);
  const most = values.reduce((a, b) => Math.max(a, b), -Infinity);
  if (options.isLog) {
    const room = Math.max(1.2, (most / least) ** 0.06);
    return { low: least / room, high: most * room, ...options };
  }
  const room = 0.06 * (most - (options.low ?? least) || Math.abs(most) || 1);
  return { low: least - room, high: most + room, ...options };
}

function axisTicks({ low, high, isLog, isBinary, isWhole, ticks }, most) {
  const thinned = (values) => values.filter((_, i) => i % Math.ceil(values.length / most) === 0);
  if (ticks) return thinned(ticks);
  const values = [];
  if (isLog && high / low > 8) {
    for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++) {
      values.push(...(high / low > 200 ? [1] : [1, 2, 5]).map((factor) => Number(`${factor}e${power}`)));
    }
    return thinned(values.filter((value) => value >= low && value <= high));
  }
  const least = Math.max(isWhole ? 1 : 0, (high - low) / most);
  const step = isBinary ? 2 ** Math.ceil(Math.log2(least)) : roundStep(least);
  for (let i = Math.ceil(low / step); i * step <= high && values.length <= most; i++) values.push(i * step || 0);
  return values;
}

/** From an axis's values to pixels. */
function scaleOf({ low, high, isLog }, from, to) {
  const warp = isLog ? Math.log : (value) => value;
  return (value) => from + ((to - from) * (warp(value) - warp(low))) / (warp(high) - warp(low));
}

/** What a chart's `fill` draws with. Places are in the axes' values, and `tip` is [title, pairs]. */
class Plot {
  constructor(width, height, xAxis, yAxis) {
    const { left, right, top, bottom } = CHART_MARGIN;
    this.x = scaleOf(xAxis, left, width - right);
    this.y = scaleOf(yAxis, height - bottom, top);
    this.element = svg("svg", { height, role: "img", "aria-label": `${yAxis.title} by ${xAxis.title}` });
    for (const value of axisTicks(xAxis, Math.max(2, (width - left) / 80))) {
      this.add("line", { class: "grid", x1: this.x(value), x2: this.x(value), y1: top, y2: height - bottom });
      this.add("text", { x: this.x(value), y: height - bottom + 15, "text-anchor": "middle" }, xAxis.format(value));
    }
    for (const value of axisTicks(yAxis, height / 40)) {
      this.add("line", { class: "grid", x1: left, x2: width - right, y1: this.y(value), y2: this.y(value) });
      this.add("text", { x: left - 6, y: this.y(value) + 4, "text-anchor": "end" }, yAxis.format(value));
    }
    this.add("text", { x: (left + width - right) / 2, y: height - 4, "text-anchor": "middle" }, xAxis.title);
    this.add("text", { x: left, y: top - 8 }, yAxis.title);
  }

  add(tag, attributes, ...children) {
    return this.element.appendChild(svg(tag, attributes, ...children));
  }

  /** Of the points in one pixel's column it keeps the first, the last and the extremes. */
  line(xs, ys, colour, { className = "curve", isSteps = false, floor } = {}) {
    let path = "";
    for (let i = 0; i < xs.length; ) {
      const [x, first] = [Math.round(this.x(xs[i])), ys[i]];
      let [low, high] = [first, first];
      for (; i < xs.length && Math.round(this.x(xs[i])) === x; i++)
        [low, high] = [Math.min(low, ys[i]), Math.max(high, ys[i])];
      path += path && isSteps ? `H${x}V${this.y(first)}` : `${path ? "L" : "M"}${x},${this.y(first)}`;
      if (low < high) path += `V${this.y(low)}V${this.y(high)}V${this.y(ys[i - 1])}`;
    }
    if (floor !== undefined)
      this.add("path", { class: "area", d: `${path}V${this.y(floor)}H${this.x(xs[0])}Z` }).style.color = colour;
    this.add("path", { class: className, d: path }).style.color = colour;
  }

  dot(x, y, radius, colour, tip) {
    const dot = this.add("circle", { cx: this.x(x), cy: this.y(y), r: radius });
    dot.style.color = colour;
    dot.onpointermove = (pointer) => showTip(pointer, ...tip);
    dot.onpointerleave = hideTip;
  }

  label(x, y, text, anchor) {
    this.add("text", { x: this.x(x) + (anchor === "end" ? -6 : 6), y: this.y(y) - 6, "text-anchor": anchor }, text);
  }

  /** Shows `tipAt(i)` for the last of the rising `xs` that is not to the right of the pointer. */
  follow(xs, tipAt) {
    this.element.onpointermove = (pointer) => {
      const x = pointer.clientX - this.element.getBoundingClientRect().left;
      showTip(pointer, ...tipAt(Math.max(0, firstWhere(xs.length, (i) => this.x(xs[i]) > x + 2) - 1)));
    };
    this.element.onpointerleave = hideTip;
  }
}

/** An element that `fill` draws anew whenever its width changes. `legend` has [name, colour]. */
function chart({ title, height = 250, x, y, legend = [] }, fill) {
  const holder = h("div");
  holder.style.height = `${height}px`;
  keepDrawn(holder, () => {
    const plot = new Plot(holder.clientWidth, height, x, y);
    fill(plot);
    holder.replaceChildren(plot.element);
  });
  const keys = legend.map(([name, colour]) =>
    h("span", { title: name }, h("i", { style: `background: ${colour}` }), name),
  );
  return h("div", {}, title && h("h3", {}, title), holder, h("div", { className: "legend" }, keys));
}
