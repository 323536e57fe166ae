// Lays out one flat graph in ranks, from top to bottom.
//
// An item has a `width` and a `height`, and gets an `x` and a `y`. A link runs
// from `from` to a later item `to`, at the offsets `fromX` and `toX`, and gets
// the `lanes` through which it passes other ranks. Links of one `net` share
// them. A lane is an item without a size, and so is a port at the border.

const ITEM_GAP = 22;
const LANE_GAP = 11;

function layOutInRanks(items, links) {
  const ranks = assignRanks(items, links);
  addLanes(ranks, links);
  orderRanks(ranks);
  placeAcross(ranks);
  straightenLanes(ranks);
  alignExit(ranks);
  placeDown(ranks);
  return ranks;
}

function newLane(more) {
  return { width: 0, height: 0, isLane: true, ...more };
}

// Items that nothing holds at the top sink to just above their first user.
function assignRanks(items, links) {
  for (const item of items) {
    Object.assign(item, { rank: item.isEntry ? 0 : 1, users: [], held: item.isEntry || item.isFirst });
  }
  for (const link of links) link.from.users.push(link.to);
  let last = 0;
  for (const item of items) {
    if (item.isLast) item.rank = last + 1;
    if (!item.isExit) last = Math.max(last, item.rank);
    for (const user of item.users) {
      user.rank = Math.max(user.rank, item.rank + 1);
      user.held ||= item.held;
    }
  }
  const ranks = Array.from({ length: last + 2 }, () => []);
  for (const item of [...items].reverse()) {
    if (item.isExit) item.rank = last + 1;
    else if (!item.held && item.users.length) {
      item.rank = item.users.reduce((rank, user) => Math.min(rank, user.rank), Infinity) - 1;
    }
  }
  for (const item of items) ranks[item.rank].push(Object.assign(item, { above: [], below: [] }));
  return ranks;
}

function addLanes(ranks, links) {
  const join = (upper, upperX, lower, lowerX) => {
    upper.below.push({ item: lower, own: upperX, other: lowerX });
    lower.above.push({ item: upper, own: lowerX, other: upperX });
  };
  const trunks = new Map();
  for (const link of links) {
    if (!trunks.has(link.net)) trunks.set(link.net, []);
    const trunk = trunks.get(link.net);
    const length = link.to.rank - link.from.rank - 1;
    const tipOf = (count) => (count ? [trunk[count - 1], 0] : [link.from, link.fromX]);
    while (trunk.length < length) {
      const lane = newLane({ rank: link.from.rank + trunk.length + 1, above: [], below: [] });
      join(...tipOf(trunk.length), lane, 0);
      trunk.push(lane);
      ranks[lane.rank].push(lane);
    }
    join(...tipOf(length), link.to, link.toX);
    link.lanes = trunk.slice(0, length);
  }
}

function sweep(ranks, downwards, visit) {
  for (const rank of downwards ? ranks : [...ranks].reverse()) {
    visit(rank, ...(downwards ? ["above", "below"] : ["below", "above"]));
  }
}

function mean(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
}

// Sorts each rank by the mean place of its neighbours, to avoid crossings.
function orderRanks(ranks) {
  const number = (rank) => rank.forEach((item, i) => (item.place = i));
  const placeOf = ({ item, other }) => item.place + (item.width ? other / item.width - 0.5 : 0) * 0.9;
  ranks.forEach(number);
  for (const downwards of [true, false, true, false, true]) {
    sweep(ranks, downwards, (rank, side) => {
      for (const item of rank) item.key = item[side].length ? mean(item[side].map(placeOf)) : item.place;
      const inOrder = rank.filter((item) => item.keepsOrder);
      const keys = inOrder.map((item) => item.key).sort((a, b) => a - b);
      inOrder.forEach((item, i) => (item.key = keys[i]));
      rank.sort((a, b) => a.key - b.key);
      number(rank);
    });
  }
}

// Items line up with items, and lanes with lanes, so that both run straight.
function wishOf(item, side, otherSide, settled) {
  const alike = (neighbour) => !neighbour.item.isLane === !item.isLane;
  let neighbours = item[side].filter(alike);
  if (!neighbours.length && !(settled && item[otherSide].some(alike) && item.isLane)) neighbours = item[side];
  if (!neighbours.length) return { x: item.x, weight: item.isLane ? 1 : 0.01 };
  const x = mean(neighbours.map(({ item, own, other }) => item.x + other - own));
  return { x, weight: item.isLane ? 1 : neighbours.some(alike) ? 1e6 : 1e3 };
}

// Puts a rank's items as near to their wishes as their widths allow. Those that
// would overlap form a block, which goes to the weighted mean of their wishes.
function settle(rank, wishes) {
  const blocks = [];
  const offsets = [];
  rank.forEach((item, i) => {
    const before = rank[i - 1];
    offsets.push(i ? offsets[i - 1] + before.width + (item.isLane || before.isLane ? LANE_GAP : ITEM_GAP) : 0);
    const block = { first: i, x: wishes[i].x - offsets[i], weight: wishes[i].weight };
    while (blocks.length && blocks.at(-1).x > block.x) {
      const { first, x, weight } = blocks.pop();
      block.x = (x * weight + block.x * block.weight) / (weight + block.weight);
      block.weight += weight;
      block.first = first;
    }
    blocks.push(block);
  });
  blocks.forEach(({ first, x }, b) => {
    for (let i = first; i < (blocks[b + 1]?.first ?? rank.length); i++) rank[i].x = x + offsets[i];
  });
}

function placeAcross(ranks) {
  for (const rank of ranks) settle(rank, rank.map(() => ({ x: 0, weight: 1 })));
  [true, false, true, false, true].forEach((downwards, round) => {
    sweep(ranks, downwards, (rank, side, otherSide) => {
      settle(rank, rank.map((item) => wishOf(item, side, otherSide, round > 0)));
    });
  });
}

// Moves each run of lanes, as one line, as near to its ends as there is room.
function straightenLanes(ranks) {
  const realAmong = (neighbours) => neighbours.filter(({ item }) => !item.isLane);
  // A port that feeds an item directly stays above that item.
  const goesOn = (lane) => !(lane.isEntry && realAmong(lane.below).length);
  const next = (lane) => goesOn(lane) && lane.below.find(({ item }) => item.isLane)?.item;
  const runs = [];
  for (const first of ranks.flat()) {
    if (!first.isLane || first.above.some(({ item }) => item.isLane && goesOn(item))) continue;
    const lanes = [];
    for (let lane = first; lane; lane = next(lane)) lanes.push(lane);
    const ends = [first.above, ...lanes.map((lane) => realAmong(lane.below))].find((some) => some.length);
    if (ends) runs.push({ lanes, ends });
  }
  runs.sort((a, b) => a.lanes[0].x - b.lanes[0].x);
  for (const { lanes, ends } of [...runs, ...[...runs].reverse(), ...runs]) {
    let [low, high] = [-Infinity, Infinity];
    for (const { rank, place } of lanes) {
      const [left, right] = [ranks[rank][place - 1], ranks[rank][place + 1]];
      if (left) low = Math.max(low, left.x + left.width + LANE_GAP);
      if (right) high = Math.min(high, right.x - LANE_GAP);
    }
    if (low > high + 0.01) continue;
    const wish = mean(ends.map(({ item, other }) => item.x + other));
    for (const lane of lanes) lane.x = Math.min(Math.max(wish, low), high);
  }
}

// A lone exit lies below the nearest entry that feeds an item. Otherwise a chain
// of such graphs would drift sideways.
function alignExit(ranks) {
  const [exit, ...others] = ranks.at(-1);
  const entries = ranks[0].filter((entry) => entry.below.some(({ item }) => !item.isLane));
  if (!exit || others.length || !entries.length) return;
  exit.x = entries.map(({ x }) => x).sort((a, b) => Math.abs(a - exit.x) - Math.abs(b - exit.x))[0];
}

// Links bend only between ranks, so they never cut through an item.
function placeDown(ranks) {
  let y = 0;
  for (const rank of ranks) {
    const height = rank.reduce((most, item) => Math.max(most, item.height), 0);
    let reach = 0;
    for (const item of rank) {
      Object.assign(item, { y, bottom: y + height });
      for (const { item: lower, own, other } of item.below) {
        reach = Math.max(reach, Math.abs(lower.x + other - item.x - own));
      }
    }
    if (rank.length) y += height + Math.min(14 + 2 * Math.sqrt(reach), 64);
  }
}
