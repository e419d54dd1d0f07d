// A small client for the chat's routes, so that the example needs no build step. A React app uses `useChat` instead.
const $ = selector => document.querySelector(selector);
const chatId = new URLSearchParams(location.search).get('chat') ?? crypto.randomUUID();
const api = `/api/chat/${encodeURIComponent(chatId)}`;
history.replaceState(null, '', `?chat=${encodeURIComponent(chatId)}`);

const STATES = {
  'input-available': 'is running',
  'approval-requested': 'waits for a manager',
  'approval-responded': 'has been answered',
  'output-available': 'is done',
  'output-denied': 'was declined',
};
let messages = [];
let isBusy = false;

// Text is only ever appended as text, so nothing that the model writes becomes markup.
function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const button = (label, onclick) => element('button', { onclick, disabled: isBusy }, label);

function showCall(message, part) {
  const isOwn = part.state === 'approval-requested' && !part.approval.isAutomatic;
  const asks = isOwn && message === messages.at(-1);
  const state = isOwn ? (asks ? 'needs your word' : 'was declined') : (STATES[part.state] ?? part.errorText);
  const name = element('strong', {}, part.type.slice('tool-'.length).replaceAll('_', ' '));
  const input = Object.entries(part.input).map(([key, value]) => `${key}: ${value}`).join(', ');
  const answer = approved => () => {
    Object.assign(part, { state: 'approval-responded', approval: { ...part.approval, approved } });
    follow(post(message));
  };
  return element('div', { className: 'call' },
    element('p', {}, name, ` ${state} `, element('span', {}, input)),
    asks && element('p', {}, part.approval.requestReason),
    asks && element('p', {}, button('Yes', answer(true)), button('No', answer(false))));
}

function showMessage(message, place) {
  const parts = message.parts.map(part =>
    part.type === 'text' ? element('p', {}, part.text) : part.toolCallId && showCall(message, part));
  const { state, errorId } = message.metadata ?? {};
  const retry = place === messages.length - 1 && button('Try again', () => follow(post(messages[place - 1], 'regenerate-message')));
  const failure = state === 'cancelled' ? 'You have stopped this reply.' : `This reply has failed (error ${errorId}).`;
  return element('div', { className: message.role }, ...parts,
    errorId && element('p', { className: 'failure' }, failure), errorId && element('p', {}, retry));
}

function show(status = '') {
  $('main').replaceChildren(...messages.map(showMessage));
  $('main').scrollTop = $('main').scrollHeight;
  $('#status').textContent = status;
  $('#stop').hidden = !isBusy;
  for (const sender of document.querySelectorAll('#send, #examples button')) sender.disabled = isBusy;
}

function apply(message, chunk) {
  const { parts } = message;
  const call = parts.findLast(part => part.toolCallId && part.toolCallId === chunk.toolCallId);
  switch (chunk.type) {
    case 'start-step': return parts.push({ type: 'step-start' });
    case 'reset-step': return parts.splice(parts.findLastIndex(part => part.type === 'step-start') + 1);
    case 'text-start': return parts.push({ type: 'text', text: '' });
    case 'text-delta': return (parts.at(-1).text += chunk.delta);
    case 'message-metadata': return (message.metadata = chunk.messageMetadata);
    case 'tool-input-available': {
      const part = { type: `tool-${chunk.toolName}`, toolCallId: chunk.toolCallId, state: 'input-available', input: chunk.input };
      return call ? Object.assign(call, part) : parts.push(part);
    }
    case 'tool-approval-request': {
      const approval = { id: chunk.approvalId, isAutomatic: chunk.isAutomatic, requestReason: chunk.reason };
      return Object.assign(call, { state: 'approval-requested', approval });
    }
    case 'tool-output-available':
    case 'tool-output-denied':
    case 'tool-output-error':
      return Object.assign(call, { state: chunk.type.slice('tool-'.length), errorText: chunk.errorText });
  }
}

/** Reads a stream into its message, and gives whether it came to its end. */
async function read(response) {
  let [message, rest] = [undefined, ''];
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let next; !(next = await reader.read()).done; show()) {
    const frames = (rest + next.value).split('\n\n');
    rest = frames.pop();
    for (const frame of frames.filter(frame => frame.startsWith('data: {'))) {
      const chunk = JSON.parse(frame.slice('data: '.length));
      if (chunk.type === 'finish' || chunk.type === 'error') return chunk.type === 'finish' || 'errorId' in message.metadata;
      if (chunk.type !== 'start') {
        apply(message, chunk);
        continue;
      }
      message = messages.find(known => known.id === chunk.messageId);
      if (!message) messages.push((message = { id: chunk.messageId, role: 'assistant', parts: [] }));
      message.metadata = chunk.messageMetadata;
      // Only a stream that goes on after an approval leaves out the steps that the page has.
      if (message.metadata.steps === 0) message.parts = [];
    }
  }
  return false;
}

const postJson = (url, body) =>
  fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
const post = (message, trigger = 'submit-message') => () => postJson('/api/chat', { id: chatId, messages: [message], trigger });
const resume = () => fetch(`${api}/stream`);

/** Repeats a request until it has arrived, which is safe, and then connects again whenever its stream breaks. */
async function follow(request) {
  isBusy = true;
  let status = '';
  for (show(); ; await new Promise(wake => setTimeout(wake, 1000))) {
    try {
      const response = await request();
      if (response.status !== 200) {
        status = await response.text();
        break;
      }
      request = resume;
      if (await read(response)) break;
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
    }
    show('The connection is lost. Connecting again…');
  }
  isBusy = false;
  show(status);
}

function send(text) {
  messages.push({ id: crypto.randomUUID(), role: 'user', parts: [{ type: 'text', text }] });
  follow(post(messages.at(-1)));
}

$('form').onsubmit = event => {
  event.preventDefault();
  send($('input').value);
  $('input').value = '';
};
$('#stop').onclick = () => postJson(`${api}/stop`, {});
for (const example of $('#examples').children) example.onclick = () => send(example.textContent);

messages = await (await fetch(`${api}/messages`)).json();
await follow(resume);
