// The form of placer serve: choose an input, upload it, follow its job and display the report.
const CONNECTION_ERROR = "placer is not responding. Run “placer serve” again, and open the URL that it prints.";
/** Hides what this page already shows, and the table of a single query. */
const EMBEDDED_REPORT_CSS =
  "html { overflow: hidden } body { padding: 0 0 8px } header, #copy, .listing:not(:has(tbody + tbody)) { display: none }" +
  "body:not(:has(#listing tbody + tbody)) .answer .switch { display: none }";
const progressBar = document.querySelector("progress");
/** The chosen files, by path relative to what was dropped. */
const filesByPath = new Map();
/** Aborts the upload or polling in progress. */
let abortController = new AbortController();
let jobId = null;

/** Return `byteCount` in kB, MB or GB. */
function formatBytes(byteCount) {
  const [unit, size] = byteCount < 1e6 ? ["kB", 1e3] : byteCount < 1e9 ? ["MB", 1e6] : ["GB", 1e9];
  return `${formatNumber(Math.ceil((10 * byteCount) / size) / 10)} ${unit}`;
}

/** Add `files`, given as [path, File] pairs, and redraw the list of chosen files. */
function addFiles(files) {
  for (const [path, file] of files) filesByPath.set(path, file);
  const items = [...filesByPath].map(([path, file]) => {
    const onclick = () => {
      filesByPath.delete(path);
      addFiles([]);
      getElement("choose").focus();
    };
    const button = createElement("button", { type: "button", "aria-label": `Remove ${path}`, onclick }, "×");
    return createElement("li", {}, `${path} `, createElement("small", {}, formatBytes(file.size)), button);
  });
  setChildren(getElement("file-list"), items);
}

/** Return the [path, File] pairs of a dropped file or directory `entry`, recursively. */
async function readEntry(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...callbacks) => entry.file(...callbacks))]];
  const [reader, files] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((...callbacks) => reader.readEntries(...callbacks))).length; )
    for (const child of batch) if (!child.name.startsWith(".")) files.push(...(await readEntry(child)));
  return files;
}

/** Return the form, the pasted text and the chosen files as FormData. Throw an Error past a limit. */
function buildFormData() {
  const [form, text] = [new FormData(getElement("form")), getElement("text").value];
  if (text.trim()) form.append("files", new Blob([text]), "pasted.txt");
  for (const [path, file] of filesByPath) form.append("files", file, path);
  const files = form.getAll("files");
  const byteCount = files.reduce((sum, file) => sum + file.size, 0);
  if (!files.length) throw new Error("Paste a sequence or choose a file first.");
  if (byteCount > data.maxUploadBytes) throw createSizeError();
  if (files.length > data.maxFileCount)
    throw new Error(`The limit is ${formatNumber(data.maxFileCount)} files. Put them in a zip, or use the command line.`);
  return form;
}

const createSizeError = () =>
  new Error(
    `The input exceeds the limit of ${formatBytes(data.maxUploadBytes)}. ` +
      "Use “placer place” or “placer skim”, or start “placer serve” with a larger --max-upload-mb.",
  );

/** Display the progress bar with `label`. It is indeterminate unless `fraction` (0 to 1) is given. */
function showProgress(label, fraction) {
  getElement("progress").hidden = false;
  if (getElement("stage").textContent !== label) setChildren(getElement("stage"), label);
  if (fraction === undefined) progressBar.removeAttribute("value");
  else progressBar.value = fraction;
}

/** Upload `form` and resolve to its job id. Unlike fetch, XMLHttpRequest reports upload progress. */
function uploadForm(form, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    signal.onabort = () => request.abort();
    request.upload.onprogress = ({ loaded, total }) => showProgress("Copying the input", loaded / total);
    request.onabort = () => reject(signal.reason);
    request.onerror = () => reject(new Error(`${CONNECTION_ERROR} If a chosen file has changed, choose it again.`));
    request.onload = () => {
      if (request.status === 202) resolve(JSON.parse(request.responseText).id);
      else reject(request.status === 413 ? createSizeError() : new Error(request.responseText));
    };
    request.open("POST", "jobs");
    request.send(form);
  });
}

/** Return the response to a GET of `url`. Throw an Error with a message for the user if it fails. */
async function fetchResponse(url, signal) {
  const response = await fetch(url, { signal }).catch(() => Promise.reject(new Error(CONNECTION_ERROR)));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Make `id` the current job, or none if it is null. The URL holds it, so that a reload keeps the result. */
function setJobId(id) {
  jobId = id;
  history.replaceState(null, "", id ? `#${id}` : location.pathname);
}

/** Poll the job `id` until it ends, then display its report or throw its error. */
async function followJob(id, signal) {
  setJobId(id);
  for (;;) {
    const status = await (await fetchResponse(`jobs/${id}`, signal)).json();
    if (status.state === "failed") throw new Error(status.error);
    if (status.state === "done") return showResult(id, status);
    const { stage, done, total } = status;
    const count = done ? `: ${formatNumber(done)}${total ? ` of ${formatNumber(total)}` : ""}` : "…";
    showProgress(stage + count, total ? done / total : undefined);
  }
}

/** Display the summary, downloads and report of the finished job `id`. */
function showResult(id, { summary, notices, hasReads }) {
  setChildren(getElement("summary"), summary);
  setChildren(
    getElement("notices"),
    notices.map((notice) => createElement("li", {}, notice)),
  );
  for (const link of document.querySelectorAll("[data-suffix]")) link.href = `jobs/${id}/placer.${link.dataset.suffix}`;
  document.querySelector("[data-suffix=fasta]").title = hasReads
    ? "The consensus of each organism"
    : "The queries and their nearest relatives, on one strand";
  const frame = createElement("iframe", { title: "Report", src: `jobs/${id}/placer.html`, style: "opacity: 0" });
  frame.onload = () => {
    const { head, body } = frame.contentDocument;
    head.append(createElement("style", {}, EMBEDDED_REPORT_CSS));
    const fitHeight = () => (frame.style.height = `${body.offsetHeight + 16}px`);
    new frame.contentWindow.ResizeObserver(() => requestAnimationFrame(fitHeight)).observe(body);
    frame.style.opacity = 1;
  };
  setChildren(getElement("report"), frame);
  getElement("result").hidden = false;
  getElement("summary").focus({ preventScroll: true });
  // Scroll only if the verdict would be below the viewport.
  if (getElement("result").getBoundingClientRect().top > innerHeight - 240) getElement("result").scrollIntoView();
}

/** Stop the current upload or job, delete it from the server, and display `message` instead. */
function discardJob(message = "") {
  abortController.abort();
  if (jobId) fetch(`jobs/${jobId}`, { method: "DELETE" }).catch(() => {});
  setJobId(null);
  resetOutput(message);
}

/** Hide the progress bar and the result, and display `message`. */
function resetOutput(message = "") {
  getElement("progress").hidden = getElement("result").hidden = true;
  setChildren(getElement("report"));
  setChildren(getElement("message"), message);
}

/** Run the async `task`, which takes an AbortSignal, with a progress bar. Display its error, if any. */
async function runTask(task) {
  // A finished result is kept on the server, since it may be open in another tab.
  if (!getElement("progress").hidden) discardJob();
  resetOutput();
  const { signal } = (abortController = new AbortController());
  showProgress("Starting…");
  getElement("progress").scrollIntoView({ block: "nearest" });
  try {
    await task(signal);
    getElement("progress").hidden = true;
  } catch (error) {
    if (!signal.aborted) discardJob(error.message);
  }
}

/** Upload the form and follow its job. */
async function submitForm(signal) {
  setJobId(null);
  await followJob(await uploadForm(buildFormData(), signal), signal);
}

/** Empty the text box, the options and the list of files. */
function clearForm() {
  getElement("form").reset();
  filesByPath.clear();
  addFiles([]);
}

getElement("form").onsubmit = (event) => {
  event.preventDefault();
  runTask(submitForm);
};
getElement("text").onkeydown = ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) runTask(submitForm);
};
getElement("example").onclick = () =>
  runTask(async (signal) => {
    clearForm();
    getElement("text").value = await (await fetchResponse("example.fasta", signal)).text();
    await submitForm(signal);
  });
getElement("clear").onclick = () => {
  clearForm();
  discardJob();
  getElement("text").focus();
};
getElement("cancel").onclick = () => {
  discardJob("Cancelled.");
  getElement("submit").focus();
};
getElement("choose").onclick = () => getElement("files").click();
getElement("files").onchange = ({ target }) => {
  addFiles([...target.files].map((file) => [file.name, file]));
  target.value = "";
};
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = async (event) => {
  document.body.classList.remove("dragging");
  const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
  if (!items.length || event.target === getElement("checklist")) return;
  event.preventDefault();
  const fileLists = items.map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? readEntry(entry) : [[file.name, file]];
  });
  addFiles((await Promise.all(fileLists)).flat());
};
if (/^#\w+$/.test(location.hash)) runTask((signal) => followJob(location.hash.slice(1), signal));
