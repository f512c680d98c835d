// The tables of `gpuhost report`, one for each --by, which sort, filter and fold.

const ROWS_AT_ONCE = 200;
const UNIT_SIZES = new Map([
  ...TIME_UNITS.map((unit, i) => [unit, 1000 ** i]),
  ...BYTE_UNITS.map((unit, i) => [unit, 1024 ** i]),
  ...["G", "T", "P"].flatMap((prefix, i) => ["FLOP", "B"].map((unit) => [prefix + unit, 1000 ** i])),
]);

/** The number that a cell shows, or undefined. Cells that show the same keep the report's order. */
function valueOf(cell) {
  const found = /(-?\d[\d.]*(?:e[-+]\d+)?) ?([A-Za-z]*)/.exec(cell.replaceAll(",", ""));
  return found ? found[1] * (UNIT_SIZES.get(found[2]) ?? 1) : undefined;
}

/** The top rows, each with its `children`. */
function nested(rows) {
  const [top, open] = [[], []];
  for (const row of rows) {
    row.children = [];
    open.length = Math.min(open.length, row.depth ?? 0);
    (open.at(-1)?.children ?? top).push(row);
    open.push(row);
  }
  return top;
}

class Table {
  constructor({ by, columns, rows, notes }, timeline) {
    Object.assign(this, { columns, timeline, wanted: "", limit: ROWS_AT_ONCE, top: nested(rows) });
    this.isTree = this.top.length < rows.length;
    this.hasEvents = ["op", "shape", "kernel", "range", "api", "critical"].includes(by);
    for (const row of rows) row.isFolded = rows.length > 40 && row.depth >= 1;
    this.heads = columns.map((column, i) =>
      h(
        "th",
        { className: column.is_text ? "text" : "", onclick: () => this.sortBy(i) },
        h("button", {}, column.title),
      ),
    );
    this.body = h("tbody");
    const scroller = h(
      "div",
      { className: "scroller" },
      h("table", {}, h("thead", {}, h("tr", {}, this.heads)), this.body),
    );
    scroller.onscroll = () => {
      if (!this.hasMore || scroller.scrollTop + 2 * scroller.clientHeight < scroller.scrollHeight) return;
      this.limit *= 2;
      this.draw();
    };
    this.element = h("div", {}, scroller, definitions(notes));
  }

  sortBy(position) {
    const isText = this.columns[position].is_text;
    const direction = this.order?.position === position ? -this.order.direction : isText ? 1 : -1;
    this.order = { position, direction, isText };
    this.heads.forEach((head, i) => (head.ariaSort = i !== position ? null : direction > 0 ? "ascending" : "descending"));
    this.draw();
  }

  /** Blank cells come last in either direction. */
  sorted(rows) {
    if (!this.order) return rows;
    const { position, direction, isText } = this.order;
    const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    const keyed = rows.map((row) => [isText ? row.cells[position] || undefined : valueOf(row.cells[position]), row]);
    keyed.sort(
      ([a], [b]) => (a === undefined) - (b === undefined) || (a === undefined ? 0 : direction * compare(a, b)),
    );
    return keyed.map(([, row]) => row);
  }

  matches(row) {
    const texts = [row.full_name ?? "", ...row.cells.filter((_, i) => this.columns[i].is_text)];
    const isInCells = texts.some((text) => text.toLowerCase().includes(this.wanted));
    return !this.wanted || isInCells || row.children.some((child) => this.matches(child));
  }

  *visible(rows) {
    for (const row of this.sorted(rows.filter((each) => this.matches(each)))) {
      yield row;
      if (row.children.length && (this.wanted || !row.isFolded)) yield* this.visible(row.children);
    }
  }

  nameCell(row) {
    const name = row.full_name ?? row.cells[0];
    const toggle = () => {
      row.isFolded = !row.isFolded;
      this.draw();
    };
    const fold = row.children.length
      ? h("button", { className: "fold", ariaExpanded: !row.isFolded, onclick: toggle }, row.isFolded ? "▸" : "▾")
      : this.isTree && h("span", { className: "fold" });
    const reveal = () => (row.span ? this.timeline.showSpan(...row.span) : this.timeline.find(name));
    const link = this.timeline && (this.hasEvents || row.span) ? { className: "link", onclick: reveal } : {};
    const cell = h("td", { className: "text", title: name }, fold, h("span", link, row.cells[0]));
    cell.style.paddingLeft = `${8 + 14 * (row.depth ?? 0)}px`;
    return cell;
  }

  cell(text, position) {
    const cell = h("td", this.columns[position].is_text ? { className: "text", title: text } : {}, text);
    if (/^[\d.]+%$/.test(text)) {
      cell.className = "share";
      cell.style.setProperty("--share", text);
    }
    return cell;
  }

  draw() {
    const lines = [];
    for (const row of this.visible(this.top)) {
      lines.push(
        h(
          "tr",
          {},
          row.cells.map((text, i) => (i ? this.cell(text, i) : this.nameCell(row))),
        ),
      );
      if (lines.length === this.limit) break;
    }
    this.hasMore = lines.length === this.limit;
    this.body.replaceChildren(...lines);
  }
}

/** Rows link to the timeline, if there is one. */
function showTables(listed, timeline) {
  if (!listed.length) return;
  const { section, toolbar } = addSection("tables", "Tables");
  const ordered = [...listed].sort((a, b) => (b.by === "bench") - (a.by === "bench"));
  const [holder, made] = [h("div"), []];
  let [shown, wanted] = [null, ""];
  const update = () => {
    shown.wanted = wanted;
    shown.draw();
  };
  const tabs = choices(
    ordered.map(({ tab }) => tab),
    (position) => {
      shown = made[position] ??= new Table(ordered[position], timeline);
      holder.replaceChildren(shown.element);
      update();
    },
  );
  toolbar.append(
    tabs,
    searchBox("Filter rows", (text) => {
      wanted = text;
      update();
    }),
  );
  section.append(holder);
}
