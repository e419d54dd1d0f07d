// The example `desk`, for the tests beside this file, which tests/programs.rs runs.
import { spawn } from 'node:child_process';
import { on, once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

/** The example as a process. It keeps its store and its port when it is started again. */
export class Desk {
  folder = mkdtempSync(join(tmpdir(), 'desk-'));
  lines = [];

  async start() {
    const env = { ...process.env, PORT: this.url ? new URL(this.url).port : '0' };
    this.child = spawn(process.env.DESK, [], { cwd: this.folder, env, stdio: ['ignore', 'pipe', 'ignore'] });
    const lines = createInterface(this.child.stdout).on('line', line => this.lines.push(line));
    const urls = [];
    for await (const [line] of on(lines, 'line')) if (urls.push(line.match(/http\S+/)[0]) === 2) break;
    [this.url, this.console] = urls;
    return this;
  }

  get payments() {
    return this.lines.filter(line => line.startsWith('The bank is asked'));
  }

  async kill(signal = 'SIGKILL') {
    this.child.kill(signal);
    return (await once(this.child, 'exit'))[0];
  }

  close() {
    this.child.kill('SIGKILL');
    rmSync(this.folder, { recursive: true });
  }
}
