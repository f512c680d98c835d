// The totals, the findings, and the lines that a report has around its table.

function tilesOf({ totals, is_cpu }) {
  const sum = (count, noun, ns) =>
    count > 0 && ns != null && [`${noun[0].toUpperCase()}${noun.slice(1)}s`, duration(ns), counted(count, noun)];
  const hasWork = totals.kernel_count > 0 || totals.transfer_count > 0;
  const idleNs = totals.idle_ns ?? totals.wall_ns - totals.busy_ns;
  const busyShare = totals.busy_ns / (totals.busy_ns + idleNs);
  return [
    totals.wall_ns > 0 && [
      "Traced",
      duration(totals.wall_ns),
      totals.range_count ? counted(totals.range_count, "range") : "",
    ],
    hasWork &&
      totals.busy_ns > 0 && [
        is_cpu ? "In kernels" : "GPU busy",
        busyShare <= 1 ? percent(busyShare) : duration(totals.busy_ns),
        busyShare <= 1 ? `${duration(idleNs)} ${is_cpu ? "outside them" : "idle"}` : "over all devices",
      ],
    sum(totals.kernel_count, "kernel", totals.kernel_ns),
    totals.floor_ns > 0 && ["Floor", duration(totals.floor_ns), totals.mfu ? `MFU ${percent(totals.mfu)}` : ""],
    sum(totals.op_count, "operator", totals.op_ns),
    sum(totals.transfer_count, "transfer", totals.transfer_ns),
    sum(totals.api_call_count, "API call", totals.api_ns),
    totals.peak_bytes > 0 && ["Peak memory", bytes(totals.peak_bytes), totals.peak_device ? `on ${totals.peak_device}` : ""],
  ].filter(Boolean);
}

function showSummary(reports) {
  const { section, toolbar } = addSection("summary", "Summary");
  const tiles = tilesOf(reports).map(([title, value, detail]) =>
    h("div", { className: "tile" }, h("span", {}, title), h("b", {}, value), h("span", {}, detail)),
  );
  toolbar.remove();
  if (tiles.length) section.append(h("div", { className: "tiles" }, tiles));
  if (reports.findings.length) {
    section.append(
      h(
        "ul",
        { className: "findings" },
        reports.findings.map((text) => h("li", {}, text)),
      ),
    );
  }
  const lines = [...reports.heading, ...reports.footing.filter(([label]) => label !== "Traced" && label !== "Finding")];
  section.append(definitions(lines));
  if (!tiles.length && !reports.tables.length) section.append(h("p", {}, "Nothing was traced."));
}
