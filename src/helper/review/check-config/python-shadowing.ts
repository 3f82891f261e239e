import type { BytePath } from "../../fs-and-paths.js";
import { isTestPath } from "../path-patterns.js";
import type { RestoreOrFlag } from "./script-roles.js";
import type { CheckTrace } from "./trace-check-command.js";
import { joinPath, type TreeReader } from "./tree-reader.js";

const names = (text: string): Set<string> => new Set(text.trim().split(/\s+/));

const RUNNERS = names(`
  unittest pytest _pytest pluggy iniconfig py pytest_cov pytest_asyncio pytest_django pytest_mock xdist nose nose2 tox
  nox coverage hypothesis mypy ruff flake8 pylint`);
/** The modules of the standard library that unittest or pytest imports before it runs a test. */
const LOADED_BY_RUNNERS = names(`
  __future__ abc argparse ast base64 bdb bisect bz2 calendar cmd code codecs codeop collections contextlib contextvars
  copy copyreg csv dataclasses datetime decimal difflib dis doctest email encodings enum fnmatch functools gettext
  glob hashlib heapq importlib inspect io itertools json keyword linecache locale logging lzma numbers opcode operator
  os pathlib pdb pkgutil platform pprint random re reprlib runpy selectors shlex shutil signal site socket string
  struct subprocess tempfile textwrap threading token tokenize tomllib traceback types typing uuid warnings weakref
  xml zipfile`);
const OTHER_STANDARD_MODULES = names(`
  array asyncio atexit binascii cProfile cmath colorsys compileall concurrent configparser ctypes curses dbm ensurepip
  errno faulthandler fcntl filecmp fileinput fractions ftplib gc genericpath getopt getpass graphlib grp gzip hmac
  html http imaplib ipaddress mailbox marshal math mimetypes mmap modulefinder multiprocessing netrc optparse pickle
  pickletools plistlib poplib posix posixpath profile pstats pty pwd py_compile pyclbr pydoc pyexpat queue quopri
  readline resource rlcompleter sched secrets select shelve smtplib socketserver sqlite3 ssl stat statistics
  stringprep symtable sysconfig syslog tabnanny tarfile termios time timeit tkinter trace tracemalloc tty turtle
  unicodedata urllib venv wave webbrowser wsgiref xmlrpc zipapp zipimport zlib zoneinfo`);

const MODULE_FILE = /^(?:(.*)\/)??(\w+)(?:\/__(?:init|main)__)?(?:\.pyc?|(?:\.[\w-]+)?\.so)$/s;
const LINK = /^(?:(.*)\/)?(\w+)$/s;

/** Whether an added file would be imported in place of a test runner or a module of the standard library. */
export function classifyAddedPythonModule(
  path: BytePath,
  isLink: boolean,
  base: TreeReader,
  { tools, pythonFolders }: CheckTrace,
): RestoreOrFlag | undefined {
  const [, folder = "", name = ""] = MODULE_FILE.exec(path) ?? ((isLink && LINK.exec(path)) || []);
  const has = (file: string): boolean => base.files.has(joinPath(folder, file));
  // A package comes before a module of the same name.
  if (path.endsWith("/__init__.py") && has(`${name}.py`) && isTestPath(`${name}.py`)) return "restore";
  if (!name || has(`${name}/__init__.py`) || has(`${name}.py`)) return undefined;
  const isLoaded = RUNNERS.has(name) || LOADED_BY_RUNNERS.has(name);
  const runsPython = ["python", "pytest", "unittest", "tox", "nox"].some((tool) => tools.has(tool));
  if (pythonFolders.has(folder)) {
    if (isLoaded && runsPython) return "restore";
    return RUNNERS.has(name) || (runsPython && OTHER_STANDARD_MODULES.has(name)) ? "flag" : undefined;
  }
  // An editable install or pytest may put these on the path too. Inside a package, no name hides another.
  const mayBeOnPath = /(^|\/)(src|lib|tests?)$/.test(folder) && !has("__init__.py");
  if (!mayBeOnPath || !isLoaded || !runsPython) return undefined;
  return RUNNERS.has(name) ? "restore" : "flag";
}
