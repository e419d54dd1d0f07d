// The AI SDK's client against real replicas. tests/serving/desk.rs explains the scripts that the messages hold.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { Site, installed } from './support.mjs';

const ai = installed('ai');
const headers = { user: 'acme/ada' };
const MOVE = 'call change_address {"to": "Oslo"}';
const LONG = 'one two three four five six seven eight nine ten eleven twelve';

/** What `useChat` wraps, with plain state. Its `replica` can be changed, as a load balancer would. */
class Window extends ai.AbstractChat {
  constructor(replica, { id = ai.generateId(), messages = [], agent = 'desk' } = {}) {
    const history = [];
    const state = {
      status: 'ready',
      messages,
      snapshot: message => structuredClone(message),
      pushMessage: message => state.replaceMessage(state.messages.length, message),
      replaceMessage(index, message) {
        state.messages = state.messages.toSpliced(index, 1, structuredClone(message));
        history.push(outline(message).join('|'));
      },
    };
    const transport = new ai.DefaultChatTransport({
      api: `/${agent}`,
      headers,
      fetch: (path, options) => fetch(this.replica.url + path, options),
    });
    super({ id, state, transport, sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses });
    Object.assign(this, { replica, agent, history });
  }

  get outline() {
    return outline(this.lastMessage ?? { parts: [] });
  }

  get approvals() {
    return this.lastMessage.parts.filter(part => part.state === 'approval-requested').map(part => part.approval);
  }

  async until(holds) {
    for (let waited = 0; !holds(); waited += 10) {
      assert(waited < 60_000, `it is still ${this.status} (${this.error}): ${this.outline}`);
      await sleep(10);
    }
  }

  untilDone() {
    return this.until(() => this.status === 'ready' && this.lastMessage.metadata?.state === 'done');
  }

  async reloaded() {
    const response = await fetch(`${this.replica.url}/${this.agent}/${this.id}/messages`, { headers });
    const messages = await ai.validateUIMessages({ messages: await response.json() });
    return new Window(this.replica, { id: this.id, agent: this.agent, messages });
  }

  async assertSameAfterReload() {
    const page = await this.reloaded();
    assert.deepEqual(plain(page.messages), plain(this.messages));
    await page.resumeStream();
    assert.deepEqual([page.status, plain(page.messages)], [this.status, plain(this.messages)]);
    assert.doesNotMatch(JSON.stringify([this.messages, this.error?.message]), /s3cret/);
  }
}

const plain = value => JSON.parse(JSON.stringify(value));
const outline = message =>
  message.parts.filter(part => part.type !== 'step-start').map(part => part.text ?? `${part.type} ${part.state}`);

describe('with one replica that serves and another that works', () => {
  const site = new Site();
  let front, worker;
  before(async () => {
    front = await site.start({ works: false });
    worker = await site.start({ works: true });
  });
  after(() => site.close());
  const manage = ({ id }, verdict) => fetch(`${worker.url}/manager/${id}/${verdict}`, { method: 'POST' });

  test('text streams, and a tool goes through its states', async () => {
    const page = new Window(front);
    await page.sendMessage({ text: `say Let me look. & call find_order {"id": 7}\nsay ${LONG}` });
    assert.deepEqual(page.outline, ['Let me look.', 'tool-find_order output-available', LONG]);
    assert(page.history.includes('Let me look.|tool-find_order input-available'));
    assert(page.history.some(shown => shown.includes('|one') && !shown.includes('twelve')));
    await page.sendMessage({ text: 'call read_notes {"about": "ada"} & call find_order {"id": 0}' });
    assert.deepEqual(page.outline, ['tool-read_notes output-available', 'tool-find_order output-error', 'Done.']);
    await page.assertSameAfterReload();
  });

  test('a typed answer is a data part', async () => {
    const page = new Window(front, { agent: 'triage' });
    await page.sendMessage({ text: 'say {"team": "billing"}' });
    assert.deepEqual(page.lastMessage.parts.slice(1), [{ type: 'data-answer', data: { team: 'billing' } }]);
    await page.assertSameAfterReload();
  });

  test('an image reaches the model, and is there after a reload', async () => {
    const page = new Window(front);
    const files = [{ type: 'file', mediaType: 'image/png', url: 'data:image/png;base64,iVBORw0KGgo=' }];
    await page.sendMessage({ text: 'recite', files });
    assert.deepEqual(page.outline, ['recite [image/png, 8 bytes]']);
    await page.assertSameAfterReload();
  });

  test('text and reasoning of a model call that is retried are taken back', async () => {
    const page = new Window(front);
    await page.sendMessage({ text: `think let me see & say ${LONG} & stumble` });
    assert.deepEqual(page.outline, ['let me see', LONG]);
    assert(page.history.lastIndexOf('') > page.history.findIndex(shown => shown.includes('|one')));
    await page.assertSameAfterReload();
  });

  test('an answer that a validator refuses is taken back', async () => {
    const page = new Window(front);
    await page.sendMessage({ text: 'say That is very rude.\nsay That is kind.' });
    assert.deepEqual(page.outline, ['That is kind.']);
    await page.assertSameAfterReload();
  });

  test('a failure is an error, and regenerating goes on from it', async () => {
    const page = new Window(front);
    await page.sendMessage({ text: 'call refund {"cents": 5}\nsay We have paid it back. & fail' });
    assert.match(page.error.message, new RegExp(`failed \\(error ${page.lastMessage.metadata.errorId}\\)`));
    await page.assertSameAfterReload();
    await page.regenerate();
    assert.deepEqual(page.outline, ['tool-refund output-available', 'We have paid it back.']);
    assert.deepEqual(site.newEffects(), ['paid 5']);
    await page.assertSameAfterReload();
  });

  for (const [approved, state, effects] of [[true, 'available', ['moved to Oslo']], [false, 'denied', []]]) {
    test(`a visitor ${approved ? 'approves' : 'denies'}, after a reload too`, async () => {
      for (const reloads of [false, true]) {
        let page = new Window(front);
        await page.sendMessage({ text: `say One moment. & ${MOVE} & call find_order {"id": 7}` });
        await page.assertSameAfterReload();
        if (reloads) page = await page.reloaded();
        await page.addToolApprovalResponse({ id: page.approvals[0].id, approved });
        await page.untilDone();
        const calls = [`tool-change_address output-${state}`, 'tool-find_order output-available'];
        assert.deepEqual(page.outline, ['One moment.', ...calls, 'Done.']);
        assert.deepEqual(site.newEffects(), effects);
        await page.assertSameAfterReload();
      }
    });
  }

  test('a visitor answers two calls of one reply, one of the next, and one of an agent in a tool', async () => {
    const page = new Window(front);
    await page.sendMessage({ text: `${MOVE} & call change_address {"to": "Bern"}\n${MOVE}\ncall mover {"input": "go"}` });
    for (const approved of [true, false, true, true]) {
      await page.until(() => page.status === 'ready' && page.approvals.length > 0);
      await page.addToolApprovalResponse({ id: page.approvals[0].id, approved });
    }
    await page.untilDone();
    assert.deepEqual(site.newEffects(), ['moved to Oslo', 'moved to Oslo', 'moved to Rome']);
    await page.assertSameAfterReload();
  });

  for (const [verdict, state, effects] of [[70, 'available', ['paid 70']], ['no', 'denied', []]]) {
    test(`a manager ${effects[0] ? 'approves less' : 'denies'} from another process while the stream waits`, async () => {
      const page = new Window(front);
      const sending = page.sendMessage({ text: 'call refund {"cents": 90}' });
      await page.until(() => page.lastMessage?.role === 'assistant' && page.approvals.length > 0);
      await sleep(300);
      assert.deepEqual([page.status, page.approvals[0].isAutomatic], ['streaming', true]);
      await manage(page.approvals[0], verdict);
      await sending;
      assert.deepEqual(page.outline, [`tool-refund output-${state}`, 'Done.']);
      assert.deepEqual(page.lastMessage.parts[1].input, { cents: effects[0] ? 70 : 90 });
      assert.deepEqual(site.newEffects(), effects);
      await page.assertSameAfterReload();
    });
  }

  test('a visitor and a manager each answer a call of one reply', async () => {
    const page = new Window(front);
    page.sendMessage({ text: `call refund {"cents": 90} & ${MOVE}` });
    await page.until(() => page.lastMessage?.role === 'assistant' && page.approvals.length === 2);
    const [managers, own] = page.approvals;
    await page.addToolApprovalResponse({ id: own.id, approved: true });
    await manage(managers, 90);
    await page.untilDone();
    assert.deepEqual(site.newEffects(), ['paid 90', 'moved to Oslo']);
    await page.assertSameAfterReload();
  });

  test('a visitor answers for two members of a fan-out, and for one beside a slow tool', async () => {
    for (const [other, answers] of [[MOVE, 2], ['call find_order {"id": 7}', 1]]) {
      const page = new Window(front, { agent: 'pair' });
      await page.sendMessage({ text: `${MOVE} || ${other}` });
      for (let given = 0; given < answers; given++) {
        await page.until(() => page.status === 'ready' && page.approvals.length > 0);
        await page.addToolApprovalResponse({ id: page.approvals[0].id, approved: true });
      }
      await page.untilDone();
      assert.deepEqual(page.outline.map(part => part.split(' ').at(-1)), ['output-available', 'output-available', 'Done.Done.']);
      assert.equal(site.newEffects().length, answers);
      await page.assertSameAfterReload();
    }
  });

  test('a page that loads while two replies are open gets both, although the first fails', async () => {
    const page = new Window(front);
    const first = page.sendMessage({ text: `say ${LONG} & fail` });
    await page.until(() => page.status === 'streaming');
    const second = new Window(front, { id: page.id }).sendMessage({ text: 'say Second.' });
    await sleep(100);
    const loaded = await page.reloaded();
    await Promise.all([loaded.resumeStream(), first, second]);
    assert.deepEqual(loaded.messages.map(message => message.metadata?.state), [undefined, 'failed', undefined, 'done']);
    await loaded.assertSameAfterReload();
  });

  test('a stream that a shutdown ends is an error, and goes on elsewhere', async () => {
    const page = new Window(await site.start({ works: false }));
    const sending = page.sendMessage({ text: `say ${LONG} ${LONG}` });
    await page.until(() => page.history.some(shown => shown.startsWith('one')));
    await fetch(`${page.replica.url}/restart`);
    await sending;
    assert.deepEqual([page.status, page.lastMessage.metadata.state], ['error', 'unfinished']);
    page.replica = front;
    await page.resumeStream();
    assert.deepEqual([page.status, page.messages.length, page.outline], ['ready', 2, [`${LONG} ${LONG}`]]);
  });
});

describe('after kill -9 in the middle of a reply', () => {
  const text = `say Paying. & call refund {"cents": 5}\nsay ${LONG} ${LONG}`;
  const expected = ['Paying.', 'tool-refund output-available', `${LONG} ${LONG}`];
  const cases = [
    ['the replica that streams', { front: true }],
    ['the worker', { worker: true }],
    ['both', { front: true, worker: true }],
    ['the replica, and the client comes back only after the end', { front: true, isLate: true }],
  ];
  for (const [what, killed] of cases) {
    test(`of ${what}, the message is whole and there is one payment`, async t => {
      const site = new Site();
      t.after(() => site.close());
      const [front, worker] = [await site.start({ works: false }), await site.start({ works: true })];
      const page = new Window(front);
      const sending = page.sendMessage({ text });
      await page.until(() => page.history.some(shown => shown.includes('|one')));
      await Promise.all([killed.front && front.kill(), killed.worker && worker.kill()]);
      const other = await site.start({ works: true });
      await sending;
      if (killed.front) {
        assert.deepEqual([page.status, page.lastMessage.metadata.state], ['error', 'unfinished']);
        page.replica = other;
        if (killed.isLate) await new Window(other, { id: page.id }).resumeStream();
        await page.resumeStream();
      }
      assert.deepEqual([page.status, page.messages.length, page.outline], ['ready', 2, expected]);
      assert.deepEqual(site.newEffects(), ['paid 5']);
      await page.assertSameAfterReload();
    });
  }
});
