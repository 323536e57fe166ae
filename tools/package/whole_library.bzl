"""Has a shared library hold all of its dependencies, though nothing in it calls them."""

# buildifier: disable=native-cc-info
# buildifier: disable=native-cc-common
def _whole_library_impl(ctx):
    merged = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    inputs = [
        cc_common.create_linker_input(
            owner = each.owner,
            libraries = depset([
                cc_common.create_library_to_link(
                    actions = ctx.actions,
                    pic_static_library = library.pic_static_library,
                    alwayslink = True,
                )
                for library in each.libraries
            ]),
            user_link_flags = each.user_link_flags,
        )
        for each in merged.linking_context.linker_inputs.to_list()
    ]
    return [CcInfo(
        compilation_context = merged.compilation_context,
        linking_context = cc_common.create_linking_context(linker_inputs = depset(inputs)),
    )]

whole_library = rule(_whole_library_impl, attrs = {"deps": attr.label_list()})
