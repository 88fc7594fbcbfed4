/* Undefined symbols: runs the rules over them, and makes one finding of those with one cause. */
#include "base/text.h"
#include "doctor/facts.h"
#include "doctor/known.h"

#include "symbol/demangle.h"

enum { MOST_DESCRIBED = 3, MOST_NAMED = 12 };

/* Most specific first. A rule may use the facts that those before it gathered. The last fits all.
 */
static const kl_rule *const rules[] = {
    &kl_rule_shadowed,          &kl_rule_other_version,     &kl_rule_python,
    &kl_rule_device_object,     &kl_rule_device_link,       &kl_rule_hidden,
    &kl_rule_shadowed_off_path, &kl_rule_hidden_in_dropped, &kl_rule_not_linked,
    &kl_rule_string_abi,        &kl_rule_linkage,           &kl_rule_rtti,
    &kl_rule_template,          &kl_rule_signature,         &kl_rule_vtable,
    &kl_rule_lacking,           &kl_rule_scoped_linkage,    &kl_rule_absent_runtime,
    &kl_rule_undefined,
};

/* Whether some library that object depends on, directly or not, is missing. */
static bool lacks_a_library(kl_exam *exam, const kl_object *object) {
    const kl_object **tree = kl_loader_tree(&exam->load, object);
    for (size_t i = 0; tree && i < exam->load.fault_count; i++)
        if (exam->load.faults[i].kind == KL_FAULT_LIBRARY &&
            tree[exam->load.faults[i].object->index])
            return true;
    return false;
}

static void list_missing(kl_facts *facts) {
    kl_exam *exam = facts->exam;
    const kl_object *needer = NULL;
    bool is_consequence = false;
    for (size_t i = 0; i < exam->load.fault_count; i++) {
        const kl_loader_fault *fault = &exam->load.faults[i];
        if (fault->kind != KL_FAULT_SYMBOL)
            continue;
        if (fault->object != needer)
            is_consequence = lacks_a_library(exam, needer = fault->object);
        if (is_consequence || (!exam->doctor->python.command && !exam->target->at_start &&
                               kl_is_python_symbol(fault->name)))
            continue;
        kl_missing missing = {needer, fault->name, fault->version, .rule = NULL};
        missing.lookup = kl_lookup_of(fault->name, fault->version ? fault->version->name : NULL);
        kl_stem_of(fault->name, &missing.stem);
        if (kl_demangle_excuse(fault->name))
            kl_report_note(exam->report, "%s", kl_demangle_excuse(fault->name));
        if (kl_name_of_symbol(exam->arena, fault->name, &missing.name))
            KL_APPEND(facts->missing, facts->count, missing);
    }
}

static void apply_rules(kl_facts *facts) {
    size_t left = facts->count;
    for (size_t r = 0; left && r < KL_COUNT(rules); r++) {
        const kl_rule *rule = rules[r];
        if (rule->gather)
            rule->gather(facts);
        for (kl_missing *missing = facts->missing; missing < facts->missing + facts->count;
             missing++)
            if (!missing->rule && rule->fits(missing)) {
                missing->rule = rule;
                left--;
            }
    }
}

static bool is_member_of(const kl_name *member, const kl_name *class_name) {
    if (member->part_count != class_name->part_count + 1)
        return false;
    for (size_t i = 0; i < class_name->part_count; i++)
        if (!kl_equal(member->parts[i].identifier, class_name->parts[i].identifier))
            return false;
    return true;
}

/* The undefined members of a class with no vtable belong to that finding. */
static bool belongs_with(const kl_missing *first, const kl_missing *other) {
    if (!other->rule || other->needer != first->needer)
        return false;
    if (first->rule->cause == KL_CAUSE_VTABLE_MISSING &&
        other->rule->cause == KL_CAUSE_DEFINITION_MISSING)
        return is_member_of(&other->name, &first->name);
    return other->rule == first->rule && (first->rule->cause != KL_CAUSE_LIBRARY_SHADOWED ||
                                          first->copy->chosen == other->copy->chosen);
}

/* A copy that shadows another is one problem, however many versions, symbols and files show it. */
static kl_finding *find_same_shadowing(const kl_symbol_group *group) {
    const kl_report *report = group->exam->report;
    if (group->first->rule->cause != KL_CAUSE_LIBRARY_SHADOWED)
        return NULL;
    for (size_t i = 0; i < report->finding_count; i++) {
        kl_finding *finding = report->findings[i];
        if (finding->cause == KL_CAUSE_LIBRARY_SHADOWED && finding->chain.count &&
            kl_equal(finding->chain.items[finding->chain.count - 1],
                     group->first->copy->chosen->place.path))
            return finding;
    }
    return NULL;
}

static void report_group(kl_symbol_group *group) {
    kl_exam *exam = group->exam;
    const kl_rule *rule = group->first->rule;
    const char *name = kl_short_name(exam->arena, &group->first->name);
    group->needer = kl_object_name(group->first->needer);
    group->subject = group->count == 1
                         ? name
                         : kl_arena_printf(exam->arena, "%s and %zu other symbol%s", name,
                                           group->count - 1, group->count > 2 ? "s" : "");
    kl_finding *finding = find_same_shadowing(group);
    if (finding) {
        kl_evidence(finding, "The loaded copy also lacks %s, which %s needs.", group->subject,
                    group->needer);
        return;
    }
    finding = group->finding = kl_report_add(exam->report, rule->cause);
    finding->symbol = group->first->symbol;
    for (size_t i = 0; i < group->count && i < MOST_NAMED; i++) {
        const kl_missing *missing = group->members[i];
        kl_evidence(finding, "Needed: %s%s%s", missing->name.text,
                    missing->version ? ", version " : "",
                    missing->version ? missing->version->name : "");
        if (!i && missing->name.is_cxx)
            kl_evidence(finding, "As a symbol: %s", missing->symbol);
        const kl_object *provider =
            i < MOST_DESCRIBED && rule->describe ? rule->describe(group, missing) : NULL;
        if (!i)
            kl_exam_chain(exam, finding, missing->needer, provider);
    }
    if (group->first->dropped)
        kl_evidence(finding,
                    "%s is in the search path that %s was linked with, but is not loaded: "
                    "--as-needed drops a library if none of its names match.",
                    group->first->dropped, group->needer);
    if (group->count > MOST_NAMED)
        kl_evidence(finding, "%zu more are missing for the same reason.",
                    group->count - MOST_NAMED);
    rule->conclude(group);
}

static void report_groups(kl_facts *facts) {
    kl_exam *exam = facts->exam;
    const kl_missing **members = kl_arena_alloc(exam->arena, facts->count, sizeof(kl_missing *));
    bool *reported = kl_arena_alloc(exam->arena, facts->count, sizeof *reported);
    bool incomplete = false;
    for (size_t i = 0; i < exam->load.fault_count; i++)
        incomplete |= exam->load.faults[i].kind == KL_FAULT_LIBRARY;
    for (size_t r = 0; members && reported && r < KL_COUNT(rules); r++) {
        if (incomplete && rules[r]->from_absence)
            continue;
        for (size_t i = 0; i < facts->count; i++) {
            if (reported[i] || facts->missing[i].rule != rules[r])
                continue;
            kl_symbol_group group = {.exam = exam, .members = members, .first = &facts->missing[i]};
            members[group.count++] = group.first;
            reported[i] = true;
            for (size_t j = 0; j < facts->count; j++)
                if (!reported[j] && (reported[j] = belongs_with(group.first, &facts->missing[j])))
                    members[group.count++] = &facts->missing[j];
            report_group(&group);
        }
    }
}

void kl_explain_symbols(kl_exam *exam) {
    kl_facts facts = {.exam = exam};
    list_missing(&facts);
    if (facts.count) {
        apply_rules(&facts);
        report_groups(&facts);
    }
    kl_free(facts.missing);
    kl_free(facts.copies);
}
