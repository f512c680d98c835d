// The roofline, memory over time, benchmarks and metrics.

const MOST_COLOURS = 10;
const tickNumber = (value) =>
  value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e8)
    ? Number(value.toPrecision(4)).toExponential()
    : number(value);
const tickTime = (ns) =>
  ns < 10
    ? `${number(ns)} ns`
    : duration(ns)
        .replace(/(\.\d*?)0+ /, "$1 ")
        .replace(". ", " ");
const rate = (billions, unit) =>
  billions < 999.5 ? `${rounded(billions)} G${unit}` : `${rounded(billions / 1e3)} T${unit}`;
const tickBytes = (count) => bytes(count).replace(/\.0+ /, " ");

function groupedBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

function pointTip(point) {
  const pair = (label, key, format) => [label, point[key] != null && format(point[key])];
  return [
    point.name,
    [
      ["Case", point.detail.trim()],
      pair("Time", "self_device_ns", (ns) => `${duration(ns)} in ${counted(point.calls, "call")}`),
      pair("Median", "median_ns", duration),
      pair("95% CI", "ci_low_ns", (ns) => `${duration(ns)} to ${duration(point.ci_high_ns)}`),
      pair("Compute rate", "gflop_per_s", (billions) => rate(billions, "FLOP/s")),
      pair("Bandwidth", "gb_per_s", (billions) => rate(billions, "B/s")),
      ["FLOPs a byte", point.flops > 0 && point.bytes > 0 && rounded(point.flops / point.bytes)],
      pair("Of the roofline", "roofline_share", percent),
      pair("Compute", "compute_share", percent),
      pair("Memory", "memory_share", percent),
    ],
  ];
}

/** A dot for each point, with an area that goes by its time. The first names get colours. */
function scatter(points, options, placeOf, drawGuides) {
  const names = [...new Set(points.map((point) => point.name))];
  const colourOf = (name) => (names.indexOf(name) < MOST_COLOURS ? seriesColour(names.indexOf(name)) : "var(--faint)");
  const legend = names.slice(0, MOST_COLOURS).map((name) => [shortened(boxLabel(name), 36), colourOf(name)]);
  if (names.length > MOST_COLOURS) legend.push(["others", "var(--faint)"]);
  const longest = Math.max(1, ...points.map((point) => point.self_device_ns ?? 0));
  return chart({ ...options, legend, height: 300 }, (plot) => {
    drawGuides(plot);
    for (const point of points) {
      const radius = point.median_ns ? 4.5 : 2.5 + 11 * Math.sqrt(point.self_device_ns / longest);
      plot.dot(...placeOf(point), radius, colourOf(point.name), pointTip(point));
    }
  });
}

const hasRates = (points) => points.some((point) => point.gflop_per_s > 0 && point.gb_per_s > 0);

/** Without the device's limits, the roofs are the least that the rates and the roofline shares imply. */
function roofline(points, roofs) {
  const intensity = (point) => point.gflop_per_s / point.gb_per_s;
  const rated = points.filter((point) => point.roofline_share > 0);
  const isRated = hasRates(rated);
  const implied = ["gflop_per_s", "gb_per_s"].map((key) =>
    Math.max(...(isRated ? rated : points).map((point) => (point[key] ?? 0) / (point.roofline_share || 1))),
  );
  const rates = roofs?.rates ?? [["", implied[0]]];
  const [flops, bandwidth] = [Math.max(...rates.map(([, gflops]) => gflops)), roofs?.gb_per_s ?? implied[1]];
  const placed = points.filter((point) => point.gflop_per_s > 0 && point.gb_per_s > 0);
  const ridge = flops / bandwidth;
  const x = axisFor([...placed.map(intensity), ridge / 2, ridge * 4], {
    title: "FLOPs a byte",
    isLog: true,
    format: tickNumber,
  });
  const y = axisFor([...placed.map((point) => point.gflop_per_s), x.low * bandwidth, flops * 1.3], {
    title: "GFLOP/s",
    isLog: true,
    format: tickNumber,
  });
  const element = scatter(
    placed,
    { x, y },
    (point) => [intensity(point), point.gflop_per_s],
    (plot) => {
      plot.line([x.low, ridge], [x.low * bandwidth, flops], "", { className: "guide" });
      for (const [type, gflops] of rates) {
        const knee = Math.max(x.low, gflops / bandwidth);
        plot.line([knee, x.high], [gflops, gflops], "", { className: "guide" });
        plot.label(x.high, gflops, `${rate(gflops, "FLOP/s")} ${type}`.trim(), "end");
      }
      const middle = Math.sqrt(x.low * ridge);
      plot.label(middle, middle * bandwidth, `${rounded(bandwidth)} GB/s`, "end");
    },
  );
  if (roofs) return [element, `The dashed roofs are the limits of ${roofs.title}. Cached data can lie above them.`];
  const hint = isRated
    ? "The dashed roofs follow from the Roofline column. One that limits no case may be too low."
    : "The dashed roofs are the best rates in this run, not the device's limits.";
  return [element, hint];
}

function throughputs(points) {
  const axis = (title) => ({ title, low: 0, high: 1.03, format: (share) => `${Math.round(100 * share)}%` });
  const options = { x: axis("Memory throughput, of the peak"), y: axis("Compute throughput, of the peak") };
  const element = scatter(
    points,
    options,
    (point) => [point.memory_share, point.compute_share],
    (plot) => plot.line([0, 1], [0, 1], "", { className: "guide" }),
  );
  return [element, "Above the line, compute is nearer its limit; below it, memory is. Near the origin, neither is."];
}

function showRoofline({ bench = [], op = [], shape = op, kernel = [] }, roofs) {
  const measured = kernel.filter((point) => point.compute_share != null && point.memory_share != null);
  const views = [
    ["Benchmarks", bench],
    ["Operators", shape],
    ["Kernels", kernel],
  ]
    .filter(([, points]) => hasRates(points))
    .map(([title, points]) => [title, () => roofline(points, points === bench ? undefined : roofs)]);
  if (measured.length) views.push(["Counters", () => throughputs(measured)]);
  if (!views.length) return;
  const { section, toolbar } = addSection("roofline", "Roofline", "half");
  const holder = section.appendChild(h("div"));
  toolbar.append(
    choices(
      views.map(([title]) => title),
      (position) => {
        const [element, hint] = views[position][1]();
        const area = views[position][0] === "Benchmarks" ? "" : " Area shows time.";
        holder.replaceChildren(element, h("p", { className: "hint" }, hint + area));
      },
    ),
  );
}

function showMemory(curves) {
  if (!curves.length) return;
  const { section } = addSection("memory", "Memory", "half");
  const last = Math.max(1, ...curves.map((curve) => curve.x.at(-1)));
  curves.forEach(({ name, x, y, peak }, position) => {
    const axes = {
      x: { title: "Time", low: 0, high: last, format: tickTime, isWhole: true },
      y: axisFor([1.05 * peak], {
        title: `Allocated on ${name}`,
        low: 0,
        format: tickBytes,
        isBinary: true,
        isWhole: true,
      }),
    };
    section.append(
      chart({ ...axes, height: curves.length > 1 ? 180 : 330 }, (plot) => {
        const peakNs = x[y.indexOf(peak)];
        plot.line([...x, last], [...y, y.at(-1)], seriesColour(position), { isSteps: true, floor: 0 });
        plot.label(peakNs, peak, `peak ${bytes(peak)} at ${duration(peakNs)}`, peakNs > last / 2 ? "end" : "start");
        plot.follow(x, (i) => [
          name,
          [
            ["Allocated", bytes(y[i])],
            ["Since", duration(x[i])],
          ],
        ]);
      }),
    );
  });
}

const BENCH_MEASURES = [
  { title: "Median time", key: "median_ns", format: tickTime },
  { title: "GFLOP/s", key: "gflop_per_s", format: tickNumber },
  { title: "GB/s", key: "gb_per_s", format: tickNumber },
];

/** The parameters that vary among some cases, as [name, values], the most varied first. */
function varying(cases) {
  const values = groupedBy(
    cases.flatMap((each) => each.params),
    ([name]) => name,
  );
  return [...values]
    .map(([name, pairs]) => [name, [...new Set(pairs.map(([, value]) => value))], pairs.length === cases.length])
    .filter(([, distinct, isInAll]) => distinct.length > 1 || !isInAll)
    .sort((a, b) => b[1].length - a[1].length);
}

/** Curves over the most varied numeric parameter. Without one, the cases stand side by side. */
function benchChart(name, cases, { title, key, format }) {
  const parameters = varying(cases);
  const [along, values] = parameters.find(([, distinct, isInAll]) => isInAll && distinct.every(Number.isFinite)) ?? [];
  const rest = (each) =>
    each.params
      .filter(([p]) => p !== along && parameters.some(([q]) => p === q))
      .map((pair) => pair.join("="))
      .join(" ");
  const labels = [...new Set(cases.map(rest))];
  const xOf = (each) => (along ? each.params.find(([p]) => p === along)[1] : labels.indexOf(rest(each)));
  const spansMuch = (numbers, factor) =>
    Math.min(...numbers) > 0 && Math.max(...numbers) >= factor * Math.min(...numbers);
  const x = along
    ? axisFor(values, {
        title: along,
        isLog: spansMuch(values, 8),
        ticks: values.sort((a, b) => a - b),
        format: tickNumber,
      })
    : {
        title: "",
        low: -0.5,
        high: labels.length - 0.5,
        ticks: [...labels.keys()],
        format: (i) => shortened(labels[i], Math.max(14, 60 / labels.length)),
      };
  // A rate is inversely proportional to the time, and so is its interval.
  const interval = (each) =>
    [each.ci_low_ns, each.ci_high_ns]
      .map((ns) => (key === "median_ns" ? ns : (each[key] * each.median_ns) / ns))
      .filter((value) => value > 0 && value < Infinity);
  const heights = cases.flatMap((each) => [each[key], ...interval(each)]);
  const y = axisFor(heights, {
    title,
    format,
    ...(key === "median_ns" && spansMuch(heights, 20) ? { isLog: true } : { low: 0 }),
  });
  const curves = [...groupedBy(cases, (each) => `${each.variant} ${along ? rest(each) : ""}`.trim())];
  const legend = curves.length > 1 ? curves.map(([label], i) => [label, seriesColour(i)]) : [];
  return chart({ title: name, x, y, legend }, (plot) =>
    curves.forEach(([, members], i) => {
      const pointX = (each) => xOf(each) + (along ? 0 : (0.5 * (i + 0.5)) / curves.length - 0.25);
      members.sort((a, b) => xOf(a) - xOf(b));
      if (along)
        plot.line(
          members.map(pointX),
          members.map((each) => each[key]),
          seriesColour(i),
        );
      for (const each of members) {
        plot.line(
          interval(each).map(() => pointX(each)),
          interval(each),
          seriesColour(i),
        );
        plot.dot(pointX(each), each[key], 4, seriesColour(i), pointTip(each));
      }
    }),
  );
}

function showBenchmarks(points = []) {
  const measures = BENCH_MEASURES.filter(({ key }) => points.some((point) => point[key] > 0));
  if (!measures.length) return;
  const { section, toolbar } = addSection("benchmarks", "Benchmarks");
  const holder = h("div", { className: "charts" });
  toolbar.append(
    choices(
      measures.map(({ title }) => title),
      (position) => {
        const groups = groupedBy(
          points.filter((point) => point[measures[position].key] > 0),
          (point) => point.name,
        );
        holder.replaceChildren(...[...groups].map(([name, cases]) => benchChart(name, cases, measures[position])));
      },
    ),
  );
  section.append(holder, h("p", { className: "hint" }, "Whiskers are 95% confidence intervals of the median."));
}

function showMetrics(curves) {
  const shown = curves.filter((curve) => curve.y.length > 1);
  if (!shown.length) return;
  const charts = shown.map(({ name, x, y, by_step }, position) => {
    const along = by_step ? "Step" : "Value number";
    const axes = {
      x: { title: along, low: x[0], high: x.at(-1), format: tickNumber, isWhole: true },
      y: axisFor(y, { title: shortened(name, 60), format: tickNumber }),
    };
    return chart({ ...axes, height: 200 }, (plot) => {
      plot.line(x, y, seriesColour(position));
      plot.follow(x, (i) => [
        name,
        [
          ["Value", tickNumber(y[i])],
          [along, number(x[i])],
        ],
      ]);
    });
  });
  addSection("metrics", "Metrics").section.append(h("div", { className: "charts" }, charts));
}
