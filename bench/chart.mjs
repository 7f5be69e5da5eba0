import { whole } from './report.mjs';

const SIZE = { width: 760, height: 440 };
const PLOT = { left: 76, right: 570, top: 44, bottom: 386 };
const RECALLS = [0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1];
/** Okabe and Ito's palette, which readers with any colour vision can tell apart. */
const COLOURS = ['#0072b2', '#009e73', '#d55e00', '#cc79a7', '#e69f00', '#56b4e9', '#000000'];

const text = (x, y, content, attributes = '') => `<text x="${x}" y="${y}"${attributes}>${content}</text>`;
const rule = (x1, y1, x2, y2) => `<path d="M${x1} ${y1}L${x2} ${y2}" stroke="#ddd"/>`;
const between = (from, to, share) => Math.round(10 * (from + (to - from) * share)) / 10;

/** The steps 1, 2, 5, 10 and so on that just enclose the values. */
function logTicks(values) {
  const steps = Array.from({ length: 30 }, (_, n) => [1, 2, 5][n % 3] * 10 ** Math.floor(n / 3));
  const first = steps.findLastIndex((step) => step <= Math.min(...values));
  return steps.slice(first, steps.findIndex((step) => step > Math.max(...values)) + 1);
}

/** SVG of each curve's `points`, with `recall` across and `perSecond` up. Peers' lines are dashed. */
export function drawRecallChart(title, curves) {
  const shown = curves.map((curve) => ({
    ...curve,
    points: curve.points.filter(({ recall }) => recall >= RECALLS[0]),
  }));
  const ticks = logTicks(shown.flatMap(({ points }) => points.map(({ perSecond }) => perSecond)));
  const { left, right, top, bottom } = PLOT;
  const x = (recall) => between(left, right, (recall - RECALLS[0]) / (1 - RECALLS[0]));
  const y = (perSecond) =>
    between(bottom, top, Math.log(perSecond / ticks[0]) / Math.log(ticks.at(-1) / ticks[0]));
  const centred = ' text-anchor="middle"';
  const drawCurve = ({ label, isOurs, points }, n) => {
    const colour = COLOURS[n % COLOURS.length];
    const stroke = `fill="none" stroke="${colour}" stroke-width="2"${isOurs ? '' : ' stroke-dasharray="6 4"'}`;
    const places = points.map(({ recall, perSecond }) => [x(recall), y(perSecond)]);
    return [
      `<polyline points="${places.join(' ')}" ${stroke}/>`,
      ...places.map(([cx, cy]) => `<circle cx="${cx}" cy="${cy}" r="2.5" fill="${colour}"/>`),
      `<path d="M${right + 14} ${top + 22 * n + 8}h24" ${stroke}/>`,
      text(right + 44, top + 22 * n + 12, label),
    ];
  };
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${SIZE.width} ${SIZE.height}" font-family="sans-serif" font-size="12">`,
    `<title>${title}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(left, 24, title, ' font-size="14"'),
    ...RECALLS.flatMap((recall) => [
      rule(x(recall), top, x(recall), bottom),
      text(x(recall), bottom + 18, recall, centred),
    ]),
    ...ticks.flatMap((tick) => [
      rule(left, y(tick), right, y(tick)),
      text(left - 6, y(tick) + 4, whole(tick), ' text-anchor="end"'),
    ]),
    text((left + right) / 2, bottom + 40, 'Recall at 10', centred),
    text(-(top + bottom) / 2, 16, 'Queries a second', `${centred} transform="rotate(-90)"`),
    ...shown.flatMap(drawCurve),
    '</svg>\n',
  ].join('\n');
}
