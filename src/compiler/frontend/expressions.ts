import type {
  AssignmentExpression,
  BinaryOperator,
  CallExpression,
  ConditionalExpression,
  Expression,
  LogicalOperator,
  MemberExpression,
  ObjectExpression,
  SpreadElement,
  UpdateExpression,
} from 'acorn';
import type { Value } from '../ir/program.js';
import { buildToolCall, isCoverageCounter } from './build-tools.js';
import { commonType, isBig, truthy } from './coerce.js';
import { refusePartial } from './comparison.js';
import type { Evaluator } from './evaluator.js';
import { branch, choose } from './flow.js';
import { itemsOf } from './intrinsics/arrays.js';
import { mathNamespace } from './intrinsics/math.js';
import type { Site } from './jumps.js';
import { getMember, keyName } from './members.js';
import { binary, unary } from './operators.js';
import type { FunctionNode } from './parse.js';
import { bindPattern, entriesOf, keyOf, placeOf } from './patterns.js';
import { updatePlace } from './places.js';
import { freeName, unsupported } from './refusals.js';
import {
  aggregate,
  arrayOf,
  type Closure,
  dynamic,
  findCell,
  isNullish,
  known,
  now,
  type Term,
  UNDEFINED,
} from './terms.js';

const GLOBALS = new Map([
  ['Infinity', known(Infinity)],
  ['NaN', known(NaN)],
  ['undefined', UNDEFINED],
]);

/** What the rest of `a?.b.c` gives once `a` has proved nullish. */
const SHORT_CIRCUITED = known(undefined);

export function closure(site: Site, node: FunctionNode): Closure {
  return { kind: 'closure', node, source: site.source, scope: site.scope, born: now() };
}

export function evaluate(ev: Evaluator, site: Site, node: Expression): Term {
  return ev.within(site.source.span(node), () => evaluateHere(ev, site, node));
}

/** An expression of which only the truth matters, so `flag && count` need not have one type. */
export function condition(ev: Evaluator, site: Site, node: Expression): Value {
  const test = (part: Expression) => (): Term => dynamic(condition(ev, site, part));
  return ev.within(site.source.span(node), () => {
    if (node.type === 'LogicalExpression' && node.operator !== '??') {
      return truthy(ev, logical(ev, node.operator, test(node.left)(), test(node.right)));
    }
    if (node.type === 'ConditionalExpression') {
      return truthy(
        ev,
        choose(ev, condition(ev, site, node.test), test(node.consequent), test(node.alternate)),
      );
    }
    if (node.type !== 'SequenceExpression') return truthy(ev, ev.usable(evaluateHere(ev, site, node)));
    for (const part of node.expressions.slice(0, -1)) perform(ev, site, part);
    return condition(ev, site, node.expressions[node.expressions.length - 1]);
  });
}

function logical(ev: Evaluator, operator: LogicalOperator, left: Term, right: () => Term): Term {
  if (operator === '??') {
    refusePartial(ev, left);
    return isNullish(left) ? right() : left;
  }
  const isTrue = truthy(ev, left);
  const isBool = left.kind === 'dynamic' && left.value.type === 'bool';
  const decided = (): Term => (isBool ? known(operator === '||') : left);
  return operator === '&&' ? choose(ev, isTrue, right, decided) : choose(ev, isTrue, decided, right);
}

/** The evaluator for the parts of an expression whose values are used. */
export const operandsAt =
  (ev: Evaluator, site: Site) =>
  (node: Expression): Term =>
    ev.within(site.source.span(node), () => ev.usable(evaluateHere(ev, site, node)));

function list(ev: Evaluator, site: Site, nodes: readonly (Expression | SpreadElement | null)[]): Term[] {
  const operand = operandsAt(ev, site);
  return nodes.flatMap((node) =>
    node?.type === 'SpreadElement' ? itemsOf(ev, operand(node.argument)) : [node ? operand(node) : UNDEFINED],
  );
}

function object(ev: Evaluator, site: Site, node: ObjectExpression): Term {
  const operand = operandsAt(ev, site);
  const entries = node.properties.flatMap((property): [string, Term][] => {
    if (property.type === 'SpreadElement') return entriesOf(ev, operand(property.argument));
    if (property.kind !== 'init') ev.fail('kernels have no getters or setters.');
    const key = keyName(keyOf(property, operand)) ?? ev.fail("an object's keys must be constants.");
    return [[key, operand(property.value)]];
  });
  return aggregate(false, entries);
}

function assign(ev: Evaluator, site: Site, { operator, left, right }: AssignmentExpression): Term {
  const operand = operandsAt(ev, site);
  if (left.type !== 'Identifier' && left.type !== 'MemberExpression') {
    const term = operand(right);
    bindPattern(ev, site, left, term, 'assign', operand);
    return term;
  }
  const place = placeOf(ev, site, left, operand);
  const store = (): Term => {
    const term = operand(right);
    place.set(term);
    return term;
  };
  const applied = operator.slice(0, -1);
  if (applied === '') return store();
  if (applied === '&&' || applied === '||' || applied === '??')
    return logical(ev, applied, place.get(), store);
  return updatePlace(ev, place, applied as BinaryOperator, () => operand(right))[1];
}

function step(ev: Evaluator, site: Site, node: UpdateExpression): Term {
  if (isCoverageCounter(node, site.scope)) return UNDEFINED;
  const place = placeOf(ev, site, node.argument, operandsAt(ev, site));
  const one = (sample: Term): Term => known(isBig(commonType(ev, [sample]) ?? 'i32') ? 1n : 1);
  return updatePlace(ev, place, node.operator === '++' ? '+' : '-', one)[node.prefix ? 1 : 0];
}

/** One link of a chain such as `a?.b(c)`. */
function link(ev: Evaluator, site: Site, node: MemberExpression | CallExpression): Term {
  const operand = operandsAt(ev, site);
  const added = node.type === 'CallExpression' && buildToolCall(ev, site.scope, node, operand);
  if (added) return added;
  const head = operand((node.type === 'MemberExpression' ? node.object : node.callee) as Expression);
  if (head === SHORT_CIRCUITED || (node.optional && isNullish(head))) return SHORT_CIRCUITED;
  if (node.type === 'MemberExpression') return getMember(ev, head, keyOf(node, operand));
  // Minifiers turn `c ? Math.floor(a / b) : Math.floor(x / y)` into one call, and each arm needs it back.
  const callOn = (arg: Expression): Term =>
    arg.type === 'ConditionalExpression'
      ? choose(
          ev,
          condition(ev, site, arg.test),
          () => callOn(arg.consequent),
          () => callOn(arg.alternate),
        )
      : ev.call(head, list(ev, site, [arg]));
  const [only] = node.arguments;
  return isRounding(node.callee) && node.arguments.length === 1 && choosesQuotient(only)
    ? callOn(only)
    : ev.call(head, list(ev, site, node.arguments));
}

/** `Math`'s roundings and the context's casts, which are the calls that can take a quotient. */
function isRounding(callee: CallExpression['callee']): boolean {
  const name = callee.type === 'MemberExpression' ? callee.property : callee;
  return name.type === 'Identifier' && /^(floor|ceil|trunc|[iuf]\d+)$/.test(name.name);
}

function choosesQuotient(node: Expression | SpreadElement): node is ConditionalExpression {
  const divides = (arm: Expression): boolean =>
    choosesQuotient(arm) || (arm.type === 'BinaryExpression' && arm.operator === '/');
  return node.type === 'ConditionalExpression' && (divides(node.consequent) || divides(node.alternate));
}

function evaluateHere(ev: Evaluator, site: Site, node: Expression): Term {
  const operand = operandsAt(ev, site);
  const later = (part: Expression) => (): Term => evaluate(ev, site, part);
  switch (node.type) {
    case 'Literal':
      return node.regex ? ev.fail('kernels have no regular expressions.') : known(node.value as number);
    case 'Identifier': {
      const cell = findCell(site.scope, node.name);
      if (cell) return ev.read(cell);
      return node.name === 'Math'
        ? mathNamespace(ev)
        : (GLOBALS.get(node.name) ?? freeName(ev, site.source, node.name));
    }
    case 'TemplateLiteral':
      return node.expressions.reduce<Term>(
        (text, part, n) =>
          binary(ev, '+', binary(ev, '+', text, operand(part)), known(node.quasis[n + 1].value.cooked)),
        known(node.quasis[0].value.cooked),
      );
    case 'ArrayExpression':
      return arrayOf(list(ev, site, node.elements));
    case 'ObjectExpression':
      return object(ev, site, node);
    case 'ArrowFunctionExpression':
    case 'FunctionExpression':
      return closure(site, node);
    case 'UnaryExpression':
      if (node.operator === 'void') perform(ev, site, node.argument);
      if (node.operator === '!') return negation(ev, condition(ev, site, node.argument));
      return node.operator === 'void' ? UNDEFINED : unary(ev, node.operator, operand(node.argument));
    case 'BinaryExpression':
      return binary(ev, node.operator, operand(node.left as Expression), operand(node.right));
    case 'LogicalExpression':
      return logical(ev, node.operator, operand(node.left), later(node.right));
    case 'ConditionalExpression':
      return choose(ev, condition(ev, site, node.test), later(node.consequent), later(node.alternate));
    case 'SequenceExpression':
      for (const part of node.expressions.slice(0, -1)) perform(ev, site, part);
      return evaluate(ev, site, node.expressions[node.expressions.length - 1]);
    case 'AssignmentExpression':
      return assign(ev, site, node);
    case 'UpdateExpression':
      return step(ev, site, node);
    case 'MemberExpression':
    case 'CallExpression':
      return link(ev, site, node);
    case 'ChainExpression': {
      const term = link(ev, site, node.expression);
      return term === SHORT_CIRCUITED ? UNDEFINED : term;
    }
    default:
      return unsupported(ev, node);
  }
}

function negation(ev: Evaluator, value: Value): Term {
  return value.constant === undefined ? dynamic(ev.b.not(value)) : known(!value.constant);
}

/** Evaluates for effect alone. Minifiers write `if (a && b) f()` as `a && b && f()`, whatever their types. */
export function perform(ev: Evaluator, site: Site, node: Expression): void {
  const later = (part: Expression) => (): void => perform(ev, site, part);
  ev.within(site.source.span(node), () => {
    if (node.type === 'SequenceExpression') for (const part of node.expressions) perform(ev, site, part);
    else if (node.type === 'ConditionalExpression') {
      branch(ev, condition(ev, site, node.test), later(node.consequent), later(node.alternate));
    } else if (node.type === 'LogicalExpression' && node.operator !== '??') {
      const test = condition(ev, site, node.left);
      branch(ev, node.operator === '&&' ? test : ev.b.not(test), later(node.right));
    } else if (node.type === 'UnaryExpression' && node.operator === '!') perform(ev, site, node.argument);
    else evaluateHere(ev, site, node);
  });
}
