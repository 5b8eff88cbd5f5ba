"""Each recipe takes a `LeakContext` and yields patches. It need not be sure: a trial decides.

What a trial cannot show is whether the job's results stay the same. So a recipe says how they may
change, unless `clearance/` shows that they cannot.
"""

import warnings

import libcst as cst

from stanch.treat.editing.patch import Patch, edited
from stanch.treat.leak_context import LeakContext
from stanch.treat.recipes import (
    best,
    caps,
    chains,
    closing,
    compiling,
    emptying,
    episodes,
    errors,
    figures,
    folding,
    graphs,
    known,
    lifetimes,
    pruning,
    runtime,
    spilling,
    tensors,
    windows,
    workers,
)

_RECIPES = (
    *(tensors.detach, tensors.take_item, tensors.update_without_grad),
    *(tensors.detach_everywhere, tensors.backward_without_graph),
    *(tensors.copy_view, errors.drop_traceback),
    *(compiling.pass_tensor, compiling.relax_shapes, compiling.use_single_batches),
    # A catalogue's workaround comes after the patches that remove the cause itself.
    *(compiling.trace_static_argument, known.renew_owner, known.work_around),
    compiling.clear_traces,
    *(folding.fold_calls, workers.recycle, workers.pack),
    *(figures.close_figure, figures.clear_axes),
    *(closing.remove_handlers, closing.unregister_loggers),
    *(closing.replace_hook, closing.release, closing.free_block),
    *(runtime.run_collector, runtime.set_allocator, compiling.clear_session),
    compiling.compile_step,
    *(graphs.load_value, graphs.build_once),
    *(lifetimes.own_default, lifetimes.own_attribute, chains.iterate_anew, chains.cut_chain),
    *(pruning.keep_what_is_read, pruning.keep_latest_keys),
    *(best.keep_chosen, best.keep_top, best.keep_looked_up),
    *(pruning.drop_fields, pruning.drop_fields_of_losers),
    *(lifetimes.call_reset, lifetimes.reset_each_batch, lifetimes.start_afresh),
    emptying.empty_after_reading,
    *(episodes.truncate, caps.cap_cache, caps.cap_queue, caps.cap_container),
    *(emptying.pop_when_read, spilling.keep_on_disk, spilling.hand_over_a_path),
    *(windows.empty_before_refilling, windows.keep_window),
)
_MOST_PATCHES = 6


def _compiles(content: bytes) -> bool:
    """Return whether the text compiles here. Code for a newer Python may fail even unpatched."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return bool(compile(content, "<patch>", "exec", dont_inherit=True))
        except SyntaxError:
            return False


def _is_python(patch: Patch) -> bool:
    """Return whether the patched code compiles. Moving a `:=` into a comprehension may not."""
    try:
        for source, content in edited(patch.edits).items():
            if _compiles(source.content) and not _compiles(content):
                return False
    except (cst.ParserSyntaxError, cst.CSTValidationError):
        return False
    return True


def patches_for(leak: LeakContext) -> list[Patch]:
    """Return the patches to try, best first. Those that keep the results lead."""
    patches = [patch for recipe in _RECIPES for patch in recipe(leak) if _is_python(patch)]
    return sorted(patches, key=lambda patch: patch.effect is not None)[:_MOST_PATCHES]
