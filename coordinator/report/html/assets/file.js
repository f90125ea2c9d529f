// SPDX-License-Identifier: MIT
// Unpack the view that file.c put in this file. If that fails, the plain verdict stays.

async function openFile() {
  const text = atob(document.getElementById("view").textContent);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  renderReport(document.querySelector("main"), await new Response(unpacked).json());
}

openFile();
