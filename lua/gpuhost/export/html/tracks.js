// The timeline's events, sorted into tracks and lanes. Within a lane none overlap, so any time is found by bisection.

// By number, as in events.sql, but for the last. Of events with the same times, the earlier category is outside.
const CATEGORIES = "range,start/end range,operator,API call,mark,kernel,transfer,overhead,time".split(",");
const [RANGE, INTERVAL, OPERATOR, , MARK, KERNEL, TRANSFER, OVERHEAD, PATH] = CATEGORIES.keys();
const MOST_LANES = 200;
const PLACES = { device: "device", between: "handover", host: "host" };

/** [key to sort by, title] of the track for a kind of event. */
function trackOf({ category, owner, queue }, isCpu, hasProcesses) {
  if (category === OVERHEAD) return [[2], "Profiler overhead"];
  if (category === KERNEL || category === TRANSFER) {
    return [
      [0, owner, queue],
      isCpu ? `CPU kernels${queue ? `, stream ${queue}` : ""}` : `GPU ${owner}, stream ${queue}`,
    ];
  }
  const thread = hasProcesses ? `Process ${owner}, thread ${queue}` : `Thread ${queue}`;
  if (category === INTERVAL) return [[1, owner, queue, 0], `${thread}, spans`];
  return category === MARK ? [[1, owner, queue, 1], `${thread}, marks`] : [[1, owner, queue, 2], thread];
}

/** The critical path comes first. In a job, the devices of all ranks come next, and then their threads. */
function placedTrack(kind, isCpu, hasProcesses, ranks) {
  if (kind.category === PATH) {
    const where = `${kind.rank < 0 ? "" : `rank ${kind.rank}, `}${PLACES[kind.place]}`;
    return [[-1, kind.rank, Object.keys(PLACES).indexOf(kind.place)], `Critical path: ${where}`];
  }
  const [key, title] = trackOf(kind, isCpu, hasProcesses);
  return [[key[0], kind.file, ...key.slice(1)], ranks ? `Rank ${ranks[kind.file]}: ${title}` : title];
}

const named = (name) => ({ name, label: boxLabel(name), hue: hueOf(name) });

class Trace {
  constructor({ is_cpu, ranks }, firstNs) {
    // One of each for each file.
    this.names = [...blocks("names")].map((list) => new Map(list));
    const siteOf = ([id, parent, kind, name, shapes, source]) => [id, { parent, kind, name, shapes, source }];
    this.sites = [...blocks("sites")].map((list) => new Map(list.map(siteOf)));
    this.kinds = data("kinds").map(([category, owner, queue, nameId, site, grid, block, size, isOpen, file]) => {
      const name = this.names[file].get(nameId) ?? "";
      return { category, owner, queue, site, grid, block, size, isOpen, file, ...named(name) };
    });
    const path = data("path");
    this.readEvents(path.pieces.length / 3);
    this.readPath(path, firstNs);
    this.makeTracks(is_cpu, ranks);
  }

  /** The path's pieces follow the trace's own events, and are cut to their span. */
  readPath({ kinds, pieces }, firstNs) {
    const firstKind = this.kinds.length;
    for (const [name, place, rank] of kinds) this.kinds.push({ category: PATH, file: 0, place, rank, ...named(name) });
    for (let [i, event] = [0, this.ownCount]; i < pieces.length; i += 3, event++) {
      this.kindOf[event] = firstKind + pieces[i];
      this.start[event] = clamp(pieces[i + 1] - firstNs, 0, this.length);
      this.end[event] = clamp(pieces[i + 1] + pieces[i + 2] - firstNs, 0, this.length);
    }
  }

  readEvents(pathCount) {
    const parts = [...blocks("events")];
    this.ownCount = parts.reduce((sum, part) => sum + part.length / 4, 0);
    this.count = this.ownCount + pathCount;
    this.kindOf = new Uint32Array(this.count);
    [this.start, this.end, this.link] = [0, 0, 0].map(() => new Float64Array(this.count));
    this.length = 1;
    let [event, time] = [0, 0];
    for (const part of parts) {
      for (let i = 0; i < part.length; i += 4, event++) {
        time += part[i + 1];
        this.kindOf[event] = part[i];
        this.start[event] = time;
        this.end[event] = time + part[i + 2];
        this.link[event] = part[i + 3];
        this.length = Math.max(this.length, this.end[event]);
      }
    }
  }

  makeTracks(isCpu, ranks) {
    const processes = this.kinds.filter((kind) => kind.category < KERNEL).map((kind) => `${kind.file} ${kind.owner}`);
    const hasProcesses = new Set(processes).size > this.names.length;
    const byTitle = new Map();
    for (const kind of this.kinds) {
      const [key, title] = placedTrack(kind, isCpu, hasProcesses, ranks);
      if (!byTitle.has(title)) byTitle.set(title, { key, title, events: [], lanes: [], isFolded: false });
      kind.track = byTitle.get(title);
    }
    for (let event = 0; event < this.count; event++) this.kind(event).track.events.push(event);
    this.tracks = [...byTitle.values()];
    this.tracks.sort((a, b) => a.key.reduce((order, part, i) => order || part - b.key[i], 0));
    this.laneOf = new Int16Array(this.count).fill(-1);
    this.hidden = 0;
    for (const track of this.tracks) this.makeLanes(track);
  }

  /** Puts each event in the first free lane, which for nested events is their depth. */
  makeLanes(track) {
    const { start, end } = this;
    const [lanes, freeFrom] = [[], []];
    track.events.sort(
      (a, b) => start[a] - start[b] || end[b] - end[a] || this.kind(a).category - this.kind(b).category,
    );
    for (const event of track.events) {
      let lane = 0;
      while (freeFrom[lane] > start[event]) lane++;
      if (lane === MOST_LANES) {
        this.hidden++;
        continue;
      }
      (lanes[lane] ??= []).push(event);
      freeFrom[lane] = end[event];
      this.laneOf[event] = lane;
    }
    track.events = null;
    track.lanes = lanes.map((events) => {
      const busyBefore = new Float64Array(events.length + 1);
      events.forEach((event, i) => (busyBefore[i + 1] = busyBefore[i] + end[event] - start[event]));
      return { events: Uint32Array.from(events), busyBefore };
    });
  }

  kind(event) {
    return this.kinds[this.kindOf[event]];
  }

  /** The position in a lane of the first event that does not end before a time. */
  positionAt({ events }, time, from = 0) {
    return firstWhere(events.length, (i) => this.end[events[i]] >= time, from);
  }

  /** For how long a lane has been occupied, up to a time. */
  busyUntil(lane, time) {
    const position = this.positionAt(lane, time);
    return (
      lane.busyBefore[position] + (position < lane.events.length ? Math.max(0, time - this.start[lane.events[position]]) : 0)
    );
  }

  /** A launch's work, or the launch of some work. */
  linkedTo(event) {
    const [link, isWork, found] = [this.link[event], this.kind(event).category >= KERNEL, []];
    for (let other = link ? this.link.indexOf(link) : -1; other >= 0; other = this.link.indexOf(link, other + 1)) {
      if (this.kind(other).category >= KERNEL !== isWork) found.push(other);
    }
    return found;
  }

  /** [label, value] for all that is known of an event. */
  describe(event) {
    const kind = this.kind(event);
    const length = this.end[event] - this.start[event];
    const [names, sites] = [this.names[kind.file], this.sites[kind.file]];
    const [own, path] = [sites.get(kind.site), []];
    for (
      let site = own;
      site;
      site = site.parent < kind.site && path.length < MOST_LANES && sites.get(site.parent)
    ) {
      if (site.name) path.unshift(names.get(site.name));
    }
    if ([RANGE, INTERVAL, OPERATOR].includes(kind.category)) path.pop();
    return [
      ["Kind", `${CATEGORIES[kind.category]} on ${kind.track.title}`],
      ["Length", kind.category !== MARK && duration(length) + (kind.isOpen ? ", unfinished" : "")],
      ["Start", `${number(this.start[event])} ns`],
      ["Within", path.join(" / ")],
      ["Shapes", names.get(own?.shapes)],
      ["Line", names.get(own?.source)],
      ["Grid", names.get(kind.grid)],
      ["Block", names.get(kind.block)],
      ["Size", kind.size > 0 && bytes(kind.size) + (length ? `, at ${rounded(kind.size / length)} GB/s` : "")],
    ];
  }
}
