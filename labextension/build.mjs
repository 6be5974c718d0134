// Builds the widget into the Python package, and the JupyterLab extension into prebuilt/.
// Both results are committed, so users need no Node.

import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execPath } from 'node:process';

import { build } from 'esbuild';

const root = import.meta.dirname;
const read = (...path) => readFileSync(join(root, ...path), 'utf8').replaceAll('\r\n', '\n');

// Not every package marks its notice in its source, so each licence is copied whole.
function notice(name) {
  const { version } = JSON.parse(read('node_modules', name, 'package.json'));
  const licence = read('node_modules', name, 'LICENSE').replaceAll('*/', '* /').trim();
  return `/*! ${name} ${version}\n\n${licence}\n*/`;
}

const notices = ['dompurify', 'marked', 'preact'].map(notice).join('\n');
const header = '/* Built from labextension/ by `npm run build`. Do not edit. */';

const common = {
  absWorkingDir: root,
  bundle: true,
  minify: true,
  format: 'esm',
  // The first versions with both container queries and `:has()`.
  target: ['chrome111', 'firefox121', 'safari16.4'],
  legalComments: 'eof',
  logLevel: 'warning',
};

await build({
  ...common,
  entryPoints: [
    { in: 'src/widget.ts', out: 'widget' },
    { in: 'src/view/styles/index.css', out: 'widget' },
  ],
  outdir: '../kernel_ext/durable_agent/_ui/notebook/static',
  banner: { js: header, css: header },
  footer: { js: notices },
});

// What package.json lists as dependencies, JupyterLab provides. Its builder wires those in.
await build({
  ...common,
  entryPoints: [
    { in: 'src/lab/index.ts', out: 'index' },
    { in: 'src/lab/styles/index.css', out: 'index' },
  ],
  outdir: 'lib',
  external: Object.keys(JSON.parse(read('package.json')).dependencies),
});
execFileSync(
  execPath,
  [
    'node_modules/@jupyter/builder/lib/build-labextension.js',
    '--core-package-file=node_modules/@jupyterlab/core-meta/core.package.json',
    '.',
  ],
  { cwd: root, stdio: ['ignore', 'ignore', 'inherit'] },
);
writeFileSync(join(root, 'prebuilt', 'static', 'LICENSES.txt'), `${notices}\n`);
