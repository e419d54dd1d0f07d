// Every screen and action works without this script. It keeps a screen up to date, and adds some comforts.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function enhance(part) {
  for (const time of all('time', part)) time.title = new Date(time.dateTime).toLocaleString();
  for (const button of all('[data-copy]', part)) button.hidden = !navigator.clipboard;
  all('[data-cents]', part).forEach(showAmount);
}

function showAmount(input) {
  input.nextElementSibling.value = /^\d{1,15}$/.test(input.value.trim()) ? `= ${(input.value / 100).toFixed(2)}` : '';
}

addEventListener('input', ({ target }) => {
  target.closest('[data-live]')?.toggleAttribute('data-edited', true);
  if (target.matches('[data-cents]')) showAmount(target);
});

addEventListener('click', async ({ target }) => {
  if (!target.matches('[data-copy]')) return;
  const bytes = atob(target.dataset.copy.replaceAll('-', '+').replaceAll('_', '/'));
  await navigator.clipboard.writeText(new TextDecoder().decode(Uint8Array.from(bytes, byte => byte.charCodeAt(0))));
  target.textContent = 'Copied';
});

// The server acts only once too. This spares the person the page that says so.
addEventListener('submit', event => {
  if (event.target.method !== 'post') return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = 'true';
});
addEventListener('pageshow', () => all('[aria-busy]').forEach(form => form.removeAttribute('aria-busy')));

const served = new Map(all('[data-live]').map(part => [part.id, part.innerHTML]));

function warn(...words) {
  const notice = document.querySelector('#stale');
  if (notice.textContent !== words.map(word => word.textContent ?? word).join('')) notice.replaceChildren(...words);
  notice.hidden = words.length === 0;
}

/** A part that somebody is using stays as it is, and so does a list, whose items must not move under a finger. */
function update(fresh) {
  let isStale = fresh.querySelector('#inbox')?.dataset.version !== document.querySelector('#inbox')?.dataset.version;
  for (const part of all('[data-live]')) {
    const next = fresh.getElementById(part.id);
    if (!next || next.innerHTML === served.get(part.id)) continue;
    const wordsOf = markup => markup.replace(/>[^<]*<\/time>/g, '');
    const isInUse = part.matches('[data-edited], :has(details[open], :focus)');
    isStale ||= isInUse && wordsOf(next.innerHTML) !== wordsOf(served.get(part.id));
    if (isInUse) continue;
    served.set(part.id, next.innerHTML);
    part.replaceChildren(...next.childNodes);
    enhance(part);
  }
  const reload = Object.assign(document.createElement('a'), { href: location.pathname, textContent: 'Load it again' });
  warn(...(isStale ? ['This has changed since it was loaded. ', reload] : []));
}

async function keepFresh() {
  for (let seconds = document.querySelector('main').dataset.refresh; seconds; ) {
    await new Promise(wake => setTimeout(wake, seconds * 1000));
    if (document.hidden) continue;
    try {
      const response = await fetch(location.href);
      const fresh = new DOMParser().parseFromString(await response.text(), 'text/html');
      if (!response.ok) {
        warn(`This may be out of date. ${fresh.querySelector('h1')?.textContent ?? response.statusText}.`);
        continue;
      }
      seconds = fresh.querySelector('main').dataset.refresh;
      update(fresh);
    } catch {
      warn('This may be out of date. The console cannot be reached.');
    }
  }
}

enhance(document);
keepFresh();
