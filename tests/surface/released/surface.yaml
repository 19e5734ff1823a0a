# The public surface of b674f88, as ../record.py wrote it.
commands:
  gpucert: -h --version run init images cleanup compare baseline report sandbox
  gpucert run: -h --context=NAME --kubeconfig=FILE --sandbox --scenario=NAME|FILE --fault=NAME --kind --config=FILE
    --checks=PATH --profile --nodes=LABEL-SELECTOR --node=NAME --include-cordoned --wait=DURATION --rerun-failed=RUN
    --baseline=FILE --disruptive --dry-run --report-dir=DIR -m=EXPR -k=EXPR -n=WORKERS
  gpucert init: -h --context=NAME --kubeconfig=FILE --config=FILE
  gpucert images: -h --config=FILE --checks=PATH
  gpucert cleanup: -h --context=NAME --kubeconfig=FILE --config=FILE
  gpucert compare: -h --report-dir=DIR --config=FILE BEFORE AFTER
  gpucert baseline: -h accept
  gpucert baseline accept: -h --baseline=FILE RUN
  gpucert report: -h RUN
  gpucert sandbox: -h up faults
  gpucert sandbox up: -h --scenario=NAME|FILE --fault=NAME
  gpucert sandbox faults: -h
exit codes:
  given: 4=bad-usage 3=could-not-run 2=interrupted 0=pass 1=fail 5=incomplete
  gpucert run: 0=pass 1=fail 5=incomplete 2=interrupted 3=could-not-run 4=bad-usage
  gpucert compare: 0=nothing-got-worse 1=something-did 5=AFTER-tested-less 3=could-not-write 4=bad-usage
profiles:
  smoke: cuda driver inventory
  acceptance: cuda dra driver gate inventory metrics operator rapids runtime scheduling sharing tensorrt triton
  nightly: cuda dra driver gate hardware inventory metrics operator profiling rapids runtime scheduling sharing
    tensorrt triton
  benchmark: hardware rapids tensorrt triton
checks:
  cuda: vectoradd
  dra: slices intel_device nvidia_device claim identity no_claim no_match exclusive intel_compute
  drills: plugin_restart revalidation plugin_removal reslicing
  driver: visible version responsive ecc row_remap slowdown licence pcie_width same_version
  gate: thresholds baseline peers complete
  hardware: diag nccl burn_in health
  inventory: ready advertised allocatable leftovers labels expect unique_uuids
  llm: on_gpu in_vram reply
  metrics: series plausible xid idle load prometheus
  operator: operands validator state_labels policy
  profiling: trace output kernels
  rapids: on_gpu sums
  runtime: injection no_leak post_start reuse
  scheduling: release contention isolation preemption placement fractional_request unequal_request quota
  sharing: slots together memory one_too_many two_slots mig hami_register hami_memory
  tensorrt: on_gpu output speedup
  triton: serves on_gpu output counters
fixtures:
  any test: all_reduce bad_requests burn_in chat chat_run chats contention crowd cudf_result cudf_run detection
    diag diagnostic engines exported fleet gpu in_prometheus injections intel_compute intel_gpu leaks life_cycles
    llm load mig node nsys_run observe offering_node own_check own_output performance placement plan plugin_removal
    plugin_restart post_start preemption profiling quota rapids readings ready_node release reslicing reuse revalidation
    scrape served survey surveyed_fleet tensorrt trace triton triton_run trtexec_run two_slots vectoradd working_gpus
    wrong_elements
modules:
  gpucert: ''
  gpucert.checks: Subject Applies has_cards Check Suite OWN OWN_CHECK_FAILS for_each CURRENT warn note EachGpu Culprit
    Culprits Fleet
  gpucert.cli: parser main
  gpucert.commands: ''
  gpucert.commands.baseline: ENOUGH_RUNS main
  gpucert.commands.cleanup: main
  gpucert.commands.compare: main
  gpucert.commands.images: main
  gpucert.commands.init: main
  gpucert.commands.report: main
  gpucert.commands.run: main
  gpucert.commands.sandbox: main
  gpucert.config: DEFAULT_FILE Feature Expect Images PullSecrets Toleration Patches Timeouts Limits Config load
  gpucert.config.jobs: percent day Percent Words Threshold Gate Waiver JobExpectations JobSettings
  gpucert.config.own: Profile compiled manifest_file Pattern Word OwnMeasurement OwnCheck OwnSettings
  gpucert.config.platform: PlatformImages Runtime Intel Prometheus PlatformSettings
  gpucert.config.pod: GPU Amounts Tags Metadata PodSecurity Capabilities ContainerSecurity Variable Resources Mount
    Container Volume Spec OwnPod
  gpucert.config.values: seconds Range driver_specifier beside_the_file File Duration Count VersionRule Name Image
    Section
  gpucert.config.workloads: Batch WorkloadImages Model Triton TensorRt Llm Hardware WorkloadSettings
  gpucert.diagnosis: ''
  gpucert.diagnosis.causes: EVIDENCE_LINES causes
  gpucert.diagnosis.findings: DESCRIBE ON_NODE NODE_DOWN NOT_ADVERTISED UNHEALTHY LOST_LABELS UNREGISTERED NOT_PREPARED
    PHANTOM NOT_SCHEDULED MISPLACED NOT_PULLED NOT_STARTED NOT_ADMITTED HUNG CRASHED STUCK
  gpucert.diagnosis.rules: RULES UNSUITED match unsuited explain
  gpucert.diagnosis.stack: NO_METRICS NO_DRIVER NO_TOOLKIT NO_PLUGIN STALLED UNFINISHED NOT_CREATED CHAIN PLUGINS
    MONITORS unready unfinished root_cause below_pods deepened why_nothing_is_offered why_no_intel_gpu_is_offered
    sick_devices
  gpucert.errors: GpucertError BadUsage suggest
  gpucert.files: replace
  gpucert.gate: ''
  gpucert.gate.baseline: VERSION Spread Spreads Entry Baseline load dump accept entry common_context differences
  gpucert.gate.gaps: Scope of_baseline of_thresholds
  gpucert.gate.judgement: LEAST_PEERS Reference Judgement of_peers Judge judge_all
  gpucert.gate.noise: FALSE_ALARMS MEDIAN_VARIANCE PRIOR_WEIGHT Noise expected spread between_runs critical
  gpucert.gate.rounds: Again Gated gate
  gpucert.gate.series: Key figure figures settled place identities Series grouped comparable
  gpucert.gate.thresholds: applies other_models judge
  gpucert.gate.wording: number where what sentence
  gpucert.inventory: ''
  gpucert.inventory.claims: Claims
  gpucert.inventory.device_plugin: plugin_pod labels_explain configs config_in_use with_configured_sharing
  gpucert.inventory.discovery: Selection Cluster discover
  gpucert.inventory.dra: VERSIONS served_version with_devices tenants allocated
  gpucert.inventory.node: GPU GPU_RESOURCE GKE Sharing Resource Tenant PluginPod GpuNode has_gpus is_gpu parse_node
  gpucert.inventory.occupancy: LIVE Occupancy occupancy
  gpucert.inventory.operands: Role role_of Operand parse_operand DaemonSet parse_daemon_set
  gpucert.inventory.stack: POLICY_KINDS LOG_LINES Policy parse_policies with_what_they_said
  gpucert.jobs: ''
  gpucert.jobs.history: FILE TREND_POINTS Trend GpuPast NodePast Past History load has_passed
  gpucert.jobs.max_age: MaxAge accepted
  gpucert.jobs.rerun: Rerun of
  gpucert.jobs.runs: FILE VERSION MAX_BYTES folder_of load listed prune
  gpucert.jobs.upgrade: Difference Upgrade compare speeds
  gpucert.jobs.waivers: today in_force Waivers excused_nodes
  gpucert.kube: ''
  gpucert.kube.access: REFRESH_SECONDS Access
  gpucert.kube.client: PAGE CONNECTIONS WATCH_SECONDS Query ApiError Api
  gpucert.kube.forward: SECONDS MOST_BYTES NoAnswer get
  gpucert.kube.objects: Obj Kind CONFIG_MAPS DAEMON_SETS EVENTS JOBS LEASES LIMIT_RANGES NAMESPACES NODES PODS PRIORITY_CLASSES
    QUOTAS RUNTIME_CLASSES SECRETS SERVICE_ACCOUNTS dig name_of full_name labels_of annotations_of condition timestamp
    whole requested untolerated merged
  gpucert.kube.throttle: BURST_SECONDS NAP_SECONDS Throttle
  gpucert.kube.watch: TICK REFUSAL_SECONDS TimedOut wait Store Watch Collection wait_in
  gpucert.labels: RUN SIMULATED CLAIMED_NODES TICKET UNDO DEPLOY_PLUGIN PLUGIN_CONFIG DRILLED of_run
  gpucert.options: PROFILES DEFAULT_PROFILE AddOption add_cluster_options add_scenario_options add_config_option
    add_checks_option add_run_options
  gpucert.outcomes: Outcome OUTCOMES FINE Layer LAYERS Finding Problem ClusterFault Blocked CouldNotAsk Untested
    Unavailable NotApplicable
  gpucert.parsers: Unreadable
  gpucert.parsers.dcgm_metrics: Series parse_scrape parse
  gpucert.parsers.dcgmi_diag: PERSISTENCE_MODE Complaint DiagTest Diagnostic parse
  gpucert.parsers.df: FileSystem parse
  gpucert.parsers.hami: ANNOTATION HamiDevice parse
  gpucert.parsers.nccl: Row AllReduce parse
  gpucert.parsers.nsys: Row Summaries parse
  gpucert.parsers.ollama: Device ServerLog Generation parse_log parse_generation parse_gpu_percent
  gpucert.parsers.pod_json: MIN_SAMPLES Samples parse
  gpucert.parsers.slices: INTEL NVIDIA Device parse
  gpucert.parsers.smi_csv: parse
  gpucert.parsers.smi_list: MigDevice ListedGpu parse
  gpucert.parsers.smi_topo: GpuTopology parse
  gpucert.parsers.smi_values: is_failed_read value
  gpucert.parsers.smi_xml: GpuStatus SmiReport parse
  gpucert.parsers.transcript: Command parse unfinished
  gpucert.parsers.triton_metrics: Counters Scrape parse
  gpucert.parsers.trtexec: Performance TrtexecLog parse errors
  gpucert.picture: SIDE decode
  gpucert.plugin: SUITES FIXTURES pytest_addoption pytest_cmdline_main pytest_configure pytest_ignore_collect
  gpucert.plugin.assessment: CAUGHT Assessment
  gpucert.plugin.census: VENDORS count
  gpucert.plugin.collection: check_of node_of needs_of subjects work_of Collection
  gpucert.plugin.conclusion: result coverage_of
  gpucert.plugin.controller: conduct
  gpucert.plugin.forks: for_workers
  gpucert.plugin.gating: Performance performance
  gpucert.plugin.job: Job
  gpucert.plugin.judge: LOGS LOG_TAIL GC_THRESHOLD Record Judge
  gpucert.plugin.own_files: find load admit_neighbours
  gpucert.plugin.own_tests: OwnTests
  gpucert.plugin.recorder: Recorder
  gpucert.plugin.retest: Retest
  gpucert.plugin.tally: Tally
  gpucert.probes: ''
  gpucert.probes.admission: CREATING_AT_ONCE QUEUE_SECONDS Refused Admission
  gpucert.probes.bench: LOG_BYTES WATCHED_TICK Bench
  gpucert.probes.board: NodeView Board
  gpucert.probes.budget: Demand Budget
  gpucert.probes.claims: kind template using
  gpucert.probes.manifest: HAMI_MEMORY_MIB container_patch environment layered image_key pod whole_cards hold_seconds
    job anchor
  gpucert.probes.own_manifest: layers fingerprint
  gpucert.probes.pod: Stage Pod
  gpucert.probes.probe: Probe PROBES Observe probe register in_order
  gpucert.probes.shard: NODES_AT_ONCE FRESH_SECONDS ProbeRun as_problem Shard
  gpucert.probes.trail: Step Attachment Trail
  gpucert.report: ''
  gpucert.report.allure: FOLDER LARGE_FLEET Writer run_files
  gpucert.report.allure_page: PAGE HISTORY CATCH_UP build
  gpucert.report.charts: LEFT RIGHT TOP BOTTOM TREND_RIGHT FEW MOST_LINES Axis Dot Rule Chart of
  gpucert.report.compared: MOST sections show write
  gpucert.report.dry_run: NODE_LINES show
  gpucert.report.folder: new_run_id reserved write
  gpucert.report.junit: render
  gpucert.report.live: FILE CHATTY_NODES FAULT_LINES QUIET_SECONDS tell say Live
  gpucert.report.overview: sections
  gpucert.report.pages: render prepare
  gpucert.report.prometheus: render push
  gpucert.report.summary: SMALL_FLEET SHOWN_EVIDENCE SIGNS WORDS Cell Row state render
  gpucert.report.terminal: MOST STYLES Screen show causes section
  gpucert.report.verdict: INTERRUPTED CODES SIMULATED gaps decide of_waiver of_max_age exit_code
  gpucert.results: Verdict Against Samples manual cluster_name GpuOutcome Suspicion CheckResult Cause Gpu Sighting
    NodeResult Coverage Measurement Place Change Comparison WaiverUse BusyGpu Selected RunResult
  gpucert.run: ''
  gpucert.run.orphans: SILENCE_SECONDS Remains find is_dead
  gpucert.run.permissions: Use Permission PERMISSIONS copies_secrets missing not_allowed refusal
  gpucert.run.plan: CORDON Plan
  gpucert.run.presence: RENEW_SECONDS LEASE_SECONDS ANCHOR_SECONDS seconds_left rivals Presence
  gpucert.run.setup: Say occupied
  gpucert.run.stop: LOOK_SECONDS Stop
  gpucert.run.sweep: sweep
  gpucert.run.undo: relabelled restore_all
  gpucert.run.workspace: USER PRIORITIES Workspace inspect create_namespace furnish
  gpucert.sandbox: Sandbox
  gpucert.sandbox.ailments: Stuck ailment
  gpucert.sandbox.api: Obj Rejected now NodeApi
  gpucert.sandbox.binaries: VARIABLE PROGRAMS folder
  gpucert.sandbox.container: Container
  gpucert.sandbox.control_plane: START_SECONDS free_ports ControlPlane
  gpucert.sandbox.devices: HAMI_SPLIT AllocationFailed Slot slots healthy DeviceManager
  gpucert.sandbox.dra: INTEL NVIDIA BETAS api_path objects prepare
  gpucert.sandbox.exporter: Exporter
  gpucert.sandbox.faults: FAULTS ODDITIES
  gpucert.sandbox.faults.core: FAULTS ODDITIES
  gpucert.sandbox.faults.kinds: Fault struck_card of_card of_machine of_control_plane
  gpucert.sandbox.faults.platform: FAULTS ODDITIES
  gpucert.sandbox.faults.workloads: FAULTS ODDITIES
  gpucert.sandbox.fleet: RENEW_SECONDS INERT Fleet
  gpucert.sandbox.gpu_operator: POLICIES DEFINITION POLICY failing_cuda_validators post_state reconcile
  gpucert.sandbox.hami: SCHEDULER RESOURCES settings Extender book
  gpucert.sandbox.handle: Sandbox
  gpucert.sandbox.images: Images
  gpucert.sandbox.injection: NO_HANDLER NO_CDI EVERY_GPU NVML_ERRORS start_error Grant Injection inject environment
    folders on_the_path
  gpucert.sandbox.kind: TOOLKIT_CONFIG READY_SECONDS cluster
  gpucert.sandbox.kubelet_server: KubeletServer
  gpucert.sandbox.model: Card CardName CARDS GpuState Runtime Device Machine Tenant ControlPlaneSettings Scenario
  gpucert.sandbox.node: Occupant Node
  gpucert.sandbox.node_object: labels annotations status
  gpucert.sandbox.operand: OperandWorker
  gpucert.sandbox.platform_model: Stack Sharing PlatformMachine
  gpucert.sandbox.plugin_folder: write
  gpucert.sandbox.pod: PodWorker
  gpucert.sandbox.residents: prerequisites pods
  gpucert.sandbox.scenario: NAMED load strike
  gpucert.sandbox.stacks: CONFIG_LABEL EXPORTER_PORT EXPORTER_SECONDS Part OPERATOR CUDA_VALIDATOR PARTS parts labels
    configs plugin_config installed objects pod_spec
  gpucert.sandbox.standins: ''
  gpucert.sandbox.standins.all_reduce_perf: main
  gpucert.sandbox.standins.dcgmi: main
  gpucert.sandbox.standins.gpu: NOISE machine image_tag driver_too_old Gpu allocated visible falls_back remembered
  gpucert.sandbox.standins.network: PICTURE_BYTES Network
  gpucert.sandbox.standins.nsys: main
  gpucert.sandbox.standins.nv_hostengine: marker version main
  gpucert.sandbox.standins.ollama: main
  gpucert.sandbox.standins.tritonserver: Model main
  gpucert.sandbox.standins.trtexec: log main
  gpucert.sandbox.supervisor: main
  gpucert.sandbox.tools: STANDINS install describe gpu_xml
  gpucert.sandbox.webhooks: Webhook
  gpucert.sandbox.worker: Worker event container_status waiting terminated
  gpucert.sandbox.workload_model: Pace PACES pace WorkloadGpuState WorkloadMachine
  gpucert.target: FIRST_CONTACT_SECONDS validate opened connected
  gpucert.templates: ROOT documents probe scripts
  gpucert.text: printable excerpt some count
  gpucert.workloads: ''
  gpucert.workloads.card: Card Runs Visit
  gpucert.workloads.densenet: FILES TOLERANCE COFFEE Answer reference labels batch weights supply
  gpucert.workloads.findings: CRASHED HUNG ON_CPU WRONG_NUMBERS NO_MEMORY NO_MODEL NO_ENGINE explain
  gpucert.workloads.images: Version Needs Choice CHOICES choose
  gpucert.yamlfile: MAX_BYTES MAX_VALUES MOST_ERRORS Strict load validate describe read
  gpucert.fixtures: ''
  gpucert.fixtures.accounting: NO_QUOTA QUOTA_SECONDS BadRequests Quota Release bad_requests quota release
  gpucert.fixtures.burn: Readings BurnIn burn_in wrong_elements readings
  gpucert.fixtures.claims: NOT_RELEASED NO_SUCH_DEVICE claimable intel Holding LifeCycle LifeCycles life_cycles
    intel_gpu intel_compute
  gpucert.fixtures.contention: Contention contention
  gpucert.fixtures.diag: DIAG_FAILS diag diagnostic
  gpucert.fixtures.disk: EVICTION_SHARE require_room
  gpucert.fixtures.drills: UNNOTICED Restart Change plugin_restart revalidation plugin_removal reslicing
  gpucert.fixtures.exporter: FROZEN BUSY_PERCENT Exported Scrape Rise has_exporter scrape exported load
  gpucert.fixtures.health: ECC_ERRORS BAD_ROWS SLOWED UNRESPONSIVE UNLICENSED NO_KERNEL ailments working_gpus
  gpucert.fixtures.holders: roomiest free_slots is_hami pods_to_hold holder require_free hold devices_of
  gpucert.fixtures.llm: Detection Chat Ollama llm detection chats chat_run chat
  gpucert.fixtures.nccl: BYTES NO_ALL_REDUCE Reduction all_reduce
  gpucert.fixtures.nodes: ready_node offering_node surveyed_fleet
  gpucert.fixtures.own: manifest_of declare_probe samples own_check own_output
  gpucert.fixtures.own_pod: NOT_STARTED HUNG Output Manifest
  gpucert.fixtures.placement: HOSTNAME Placement placement
  gpucert.fixtures.plumbing: Injection Injections Leaks PostStart injections leaks post_start reuse
  gpucert.fixtures.preemption: NO_PREEMPTION Preemptor Victim Preemption preemption
  gpucert.fixtures.profiling: NO_TRACE Trace profiling nsys_run trace
  gpucert.fixtures.prometheus: QUERY in_prometheus
  gpucert.fixtures.rapids: ROWS GROUPS Sums expected_sums rapids cudf_run cudf_result
  gpucert.fixtures.slicing: TOO_LARGE asked_too_much sliced partitions Crowd TwoSlots Partitions crowd two_slots
    mig
  gpucert.fixtures.survey: SMI_FAILS MISCOUNT SAMPLE_CUDA Sample Headcount Survey passed survey list_gpus read_sample
    gpu vectoradd
  gpucert.fixtures.tensorrt: Exported EngineRun Engines passed_log require_engine exported tensorrt trtexec_run
    engines
  gpucert.fixtures.triton: MODEL NOT_SERVED Serving triton triton_run served
  gpucert.fixtures.workload: Workload samples heavy_slots demand visit context_of settings_of
  gpucert.suites: ''
  gpucert.suites.cuda.test_cuda: suite test_vectoradd_passes
  gpucert.suites.dra.test_dra: suite MISALLOCATED NOT_INJECTED EXPOSED NO_COMPUTE test_driver_publishes_healthy_devices
    test_pod_sees_the_intel_gpu_that_it_claimed test_pod_sees_only_the_nvidia_gpus_of_the_slices test_claim_is_allocated_and_reserved
    test_pod_sees_what_was_allocated test_pod_with_no_claim_sees_no_intel_gpu test_selector_that_matches_nothing_stays_pending
    test_second_claim_waits_until_a_device_is_released test_intel_gpu_computes
  gpucert.suites.drills.test_drills: suite test_node_survives_a_restart_of_its_device_plugin test_validator_passes_again
    test_gpus_go_and_come_back_with_the_plugin test_node_follows_another_time_slicing_config
  gpucert.suites.driver.test_driver: suite WRONG_VERSION test_pod_sees_the_gpus_it_asked_for test_driver_version_is_as_expected
    test_gpu_answers_its_driver test_no_uncorrected_ecc_errors test_no_row_remap_is_pending_or_failed test_no_hardware_or_thermal_slowdown
    test_vgpu_is_licensed test_pcie_link_has_its_full_width test_nodes_run_the_same_driver
  gpucert.suites.gate.test_gate: suite LOOK BELOW_THRESHOLD BELOW_BASELINE BELOW_PEERS BLIND test_figures_are_within_the_thresholds
    test_no_gpu_is_slower_than_the_baseline test_no_gpu_is_slower_than_its_peers test_everything_was_judged require_no_regression
    first_of
  gpucert.suites.hardware.test_hardware: suite FABRIC test_dcgm_diagnostic_passes test_all_reduce_has_no_wrong_value
    test_burn_in_has_no_wrong_product test_gpu_is_healthy_after_the_burn_in
  gpucert.suites.inventory.test_inventory: suite UNEXPECTED CLONED test_node_is_ready test_node_offers_its_gpus
    test_every_device_is_healthy test_no_resource_name_is_left_over test_labels_agree_with_the_gpus test_cluster_is_as_expected
    test_no_uuid_appears_twice
  gpucert.suites.llm.test_llm: configured suite WRONG_REPLY test_ollama_finds_the_allocated_gpu test_model_is_wholly_in_vram
    test_reply_holds_the_answer
  gpucert.suites.metrics.test_metrics: suite IMPLAUSIBLE FATAL_XID NOT_SCRAPED PLAUSIBLE FATAL_XIDS APPLICATION_XIDS
    test_every_gpu_has_series test_values_are_plausible test_no_fatal_xid_or_remap_failure test_reserved_gpus_are_in_use
    test_figures_follow_a_load test_series_reach_prometheus
  gpucert.suites.operator.test_operator: suite NOT_READY test_every_operand_is_ready test_validator_got_through_its_chain
    test_operator_has_finished_with_the_node test_policy_is_ready
  gpucert.suites.own.test_own: suite configured without_a_node test_pod_succeeds test_some_node_suits_the_pod
  gpucert.suites.profiling.test_profiling: suite test_trace_shows_launches_and_copies test_traced_run_is_right test_trace_has_the_gpus_side
  gpucert.suites.rapids.test_rapids: suite test_cudf_runs_on_the_allocated_gpu test_sums_are_exact
  gpucert.suites.runtime.test_runtime: suite NOT_INJECTED LEAK test_gpu_pod_gets_devices_and_libraries test_pod_that_asks_for_no_gpu_sees_none
    test_post_start_hook_works_in_a_gpu_pod test_gpu_is_usable_after_its_pod_is_deleted
  gpucert.suites.scheduling.test_scheduling: has_a_device_plugin suite NO_QUEUE DOUBLE_BOOKED REWRITTEN test_gpus_come_back_when_pods_end
    test_one_job_too_many_waits_its_turn test_pods_that_run_together_hold_different_gpus test_higher_priority_pod_takes_the_gpu
    test_node_selector_is_honoured test_half_a_gpu_is_refused test_request_must_equal_limit test_quota_on_gpus_is_enforced
  gpucert.suites.sharing.test_sharing: suite STALE_CONFIG CAPPED WRONG_PARTITION NOT_ENFORCED test_slots_are_cards_times_replicas
    test_pods_share_a_card test_each_pod_sees_the_whole_card test_one_pod_too_many_waits test_request_for_two_slots
    test_mig_pods_get_their_own_partitions test_hami_has_registered_healthy_cards test_hami_limits_a_pods_memory
  gpucert.suites.tensorrt.test_tensorrt: suite test_engines_build_and_run_on_the_allocated_gpu test_output_is_right
    test_fp16_is_no_slower
  gpucert.suites.triton.test_triton: suite MISCOUNTED test_server_is_ready_and_serves_the_model test_model_runs_on_the_allocated_gpu
    test_output_is_right test_counters_rise_by_the_requests_sent
  gpucert.manifests: ''
classes:
  gpucert.checks:Check: applies finding id probe profiles subject suite vendor
  gpucert.checks:Suite: advice applies check declare disruptive joins judges_measurements name order profiles subject
    vendor
  gpucert.checks:EachGpu: by_uuid left_out
  gpucert.checks:Culprit: evidence gpu node
  gpucert.checks:Culprits: culprits finding nodes outcome
  gpucert.checks:Fleet: checks nodes
  gpucert.config:Expect: driver features gpu_nodes gpus max_age min_coverage
  gpucert.config:Images: dcgm intel_compute nbody nccl nccl_cuda12_6 nccl_cuda12_8 ollama rapids rapids_cuda12_0
    shell tensorrt tensorrt_cuda12 tensorrt_volta triton triton_cuda12 triton_volta vectoradd
  gpucert.config:PullSecrets: names namespace
  gpucert.config:Toleration: effect key operator value
  gpucert.config:Patches: job namespace pod
  gpucert.config:Timeouts: api delete kernel pull run schedule start
  gpucert.config:Limits: duration gpus nodes_take_turns pods pulls requests_per_second
  gpucert.config:Config: checks expect gate hardware image images intel keep_runs limits llm min_disk_gib mirror
    model namespace patches prometheus pull_secrets pushgateway runtime runtime_class tensorrt thresholds timeouts
    tolerations triton waivers waivers_on
  gpucert.config.jobs:Threshold: max metric min model
  gpucert.config.jobs:Gate: fleet_tolerance gpu_tolerance peers retests
  gpucert.config.jobs:Waiver: check covers expires nodes reason
  gpucert.config.jobs:JobExpectations: max_age
  gpucert.config.jobs:JobSettings: gate keep_runs pushgateway thresholds waivers waivers_on
  gpucert.config.own:OwnMeasurement: higher_is_better name pattern unit
  gpucert.config.own:OwnCheck: manifest measurements name profiles success timeout
  gpucert.config.own:OwnSettings: checks
  gpucert.config.platform:PlatformImages: intel_compute nbody shell
  gpucert.config.platform:Runtime: classes forbid_leak
  gpucert.config.platform:Intel: compute
  gpucert.config.platform:Prometheus: ca_file token_file url
  gpucert.config.platform:PlatformSettings: intel prometheus runtime
  gpucert.config.pod:Metadata: IGNORED REFUSED annotations as_written labels
  gpucert.config.pod:PodSecurity: IGNORED REFUSED as_written fs_group run_as_group run_as_non_root run_as_user seccomp_profile
    supplemental_groups
  gpucert.config.pod:Capabilities: IGNORED REFUSED as_written
  gpucert.config.pod:ContainerSecurity: IGNORED REFUSED as_written capabilities read_only_root_filesystem run_as_group
    run_as_non_root run_as_user seccomp_profile
  gpucert.config.pod:Variable: IGNORED REFUSED as_written name value value_from
  gpucert.config.pod:Resources: IGNORED REFUSED as_written limits requests
  gpucert.config.pod:Mount: IGNORED REFUSED as_written mount_path name read_only sub_path
  gpucert.config.pod:Container: IGNORED REFUSED args as_written command env env_from image image_pull_policy resources
    security_context volume_mounts working_dir
  gpucert.config.pod:Volume: IGNORED REFUSED as_written config_map empty_dir name persistent_volume_claim secret
  gpucert.config.pod:Spec: IGNORED REFUSED as_written containers node_selector security_context service_account_name
    volumes
  gpucert.config.pod:OwnPod: IGNORED REFUSED api_version as_written container gpus image kind load metadata names_other_objects
    spec
  gpucert.config.values:Range: least most
  gpucert.config.workloads:WorkloadImages: dcgm nccl nccl_cuda12_6 nccl_cuda12_8 ollama rapids rapids_cuda12_0 tensorrt
    tensorrt_cuda12 tensorrt_volta triton triton_cuda12 triton_volta
  gpucert.config.workloads:Model: checksum claim download file host_path huggingface is_onnx label path picture
    sha256 url
  gpucert.config.workloads:Triton: batch
  gpucert.config.workloads:TensorRt: batch
  gpucert.config.workloads:Llm: answer model prompt
  gpucert.config.workloads:Hardware: burn_in diag_as_root diag_level
  gpucert.config.workloads:WorkloadSettings: hardware llm min_disk_gib model tensorrt triton
  gpucert.inventory.discovery:Selection: names selector
  gpucert.inventory.discovery:Cluster: denied dra_version features image_sizes nodes openshift pods_denied policies
    runtime_classes server simulated version
  gpucert.inventory.node:Sharing: one_slot_only replicas strategy
  gpucert.inventory.node:Resource: allocatable capacity claimed devices is_mig name shared sharing
  gpucert.inventory.node:Tenant: name slots
  gpucert.inventory.node:PluginPod: config_keys config_maps follows_label runtime_class
  gpucert.inventory.node:GpuNode: advertised cards condition cordoned daemon_sets devices disk_bytes disk_pressure
    every_resource free gpus hami_register has_mig holders intel intel_expected intel_gpus is_leftover labelled_count
    labelled_driver labels leaving lowest_priority name nvidia operands operator_version plugin pool product ready
    resources runs runtime_class sharing_unknown shunned_by single_mig system taints tenants
  gpucert.inventory.operands:Operand: daemon_set failing image name namespace ready role said settings state step
    uid
  gpucert.inventory.operands:DaemonSet: lacks name namespace role spec tolerates
  gpucert.kube.client:Api: configuration create delete find get items limited now pages patch patience server take_turn
    text urgently watch with_patience
  gpucert.outcomes:Finding: layer next_step summary
  gpucert.outcomes:Problem: finding outcome
  gpucert.outcomes:ClusterFault: finding nodes outcome
  gpucert.outcomes:Blocked: finding outcome
  gpucert.outcomes:CouldNotAsk: finding outcome
  gpucert.outcomes:Untested: finding outcome
  gpucert.outcomes:Unavailable: finding outcome
  gpucert.outcomes:NotApplicable: finding outcome
  gpucert.parsers:Unreadable: finding outcome
  gpucert.parsers.dcgm_metrics:Series: field labels pod uuid value
  gpucert.parsers.dcgmi_diag:Complaint: error_id text
  gpucert.parsers.dcgmi_diag:DiagTest: complaints name only_persistence_mode status
  gpucert.parsers.dcgmi_diag:Diagnostic: driver runtime_error tests version
  gpucert.parsers.df:FileSystem: available_bytes size_bytes
  gpucert.parsers.hami:HamiDevice: cores healthy memory_mib model numa split_count uuid
  gpucert.parsers.nccl:Row: bus_gb_s bus_gb_s_in_place size_bytes wrong
  gpucert.parsers.nccl:AllReduce: average_bus_gb_s out_of_bounds ranks rows version
  gpucert.parsers.nsys:Row: count name time_percent total_ns
  gpucert.parsers.nsys:Summaries: api_calls kernels memory_operations skipped
  gpucert.parsers.ollama:Device: compute driver id library name total
  gpucert.parsers.ollama:ServerLog: devices gpus version
  gpucert.parsers.ollama:Generation: reply tokens_per_second
  gpucert.parsers.slices:Device: ailments attributes device_class driver id memory name node overlaps pci_address
    pool pool_complete product taints
  gpucert.parsers.smi_list:MigDevice: index profile uuid
  gpucert.parsers.smi_list:ListedGpu: devices index mig_devices name uuid
  gpucert.parsers.smi_topo:GpuTopology: cpu_affinity links numa_affinity
  gpucert.parsers.smi_xml:GpuStatus: bus_id clock_reasons compute_mode driver_version ecc_mode failed_reads licence
    memory_mib mig_memory_mib mig_mode name pcie_generation pcie_max_generation pcie_max_width pcie_width persistence_mode
    power_limit_w power_w recovery_action remap_failed remap_pending slowdowns temperature_c uncorrected_ecc_errors
    unlicensed utilisation_percent uuid virtualization
  gpucert.parsers.smi_xml:SmiReport: attached_gpus cuda_version driver_version gpus schema
  gpucert.parsers.transcript:Command: exit_code output timed_out
  gpucert.parsers.triton_metrics:Counters: compute_us failures inferences successes
  gpucert.parsers.triton_metrics:Scrape: gpu_uuids models samples
  gpucert.parsers.trtexec:Performance: compute_mean_ms compute_p99_ms latency_mean_ms throughput_qps
  gpucert.parsers.trtexec:TrtexecLog: device device_uuid errors passed performance precision version version_tag
  gpucert.probes.bench:Bench: api claim close commands config create delete excuse_pending give_time guard launch
    launch_job live log look_again manifest name node plan pod_of pods release require_sound require_undisturbed
    step trail try_out turn_to_pull until wait
  gpucert.probes.budget:Demand: exceeds gpus pods seconds
  gpucert.probes.pod:Stage: FINISHED PULLING READY RUNNING SCHEDULING STARTING
  gpucert.probes.pod:Pod: container deleted disruption end_missed ended events gone image_key log messages name
    node obj stage trouble uid unschedulable watched
  gpucert.probes.trail:Step: error start stop title
  gpucert.probes.trail:Attachment: content name stored_as
  gpucert.probes.trail:Trail: attach attachments measurements name sighting start step steps stop
  gpucert.results:GpuOutcome: message outcome
  gpucert.results:Suspicion: blocked evidence finding gpu node
  gpucert.results:CheckResult: blamed gpus id layer logs message node notes outcome recent requirement seconds stands_for
    subjects suite unavailable waived warnings
  gpucert.results:Cause: evidence gpus layer manual next_step nodes summary
  gpucert.results:Gpu: compute_mode driver model persistence_mode tested uuid
  gpucert.results:Sighting: gpus gpus_found holders vendor
  gpucert.results:NodeResult: driver gpus gpus_found gpus_tested holders kernel kubelet machine name operator runtime
  gpucert.results:Coverage: gpus_found gpus_recent gpus_tested gpus_waived min_coverage probed
  gpucert.results:Measurement: context gpu_model gpu_uuid higher_is_better metric node probe retests samples settings
    unit
  gpucert.results:Place: gpu_uuid node
  gpucert.results:Change: kind places reference times_measured uncertainty value
  gpucert.results:Comparison: against changes gpu_model limit metric reference settings unit
  gpucert.results:WaiverUse: check checks_waived expired expires nodes reason
  gpucert.results:BusyGpu: last_passed node overdue uuid
  gpucert.results:Selected: keywords markers node_labels nodes rerun_of
  gpucert.results:RunResult: baseline busy causes checks cluster comparisons coverage gpucert_version interrupted
    kubernetes_version leftovers measurements nodes notes profile run_id schema_version seconds selected server
    simulated started verdict waivers
  gpucert.run.plan:Plan: access attempt best_of cluster config disruptive folder include_cordoned notes numbers
    obstacle out_of_reach pools profile release released scratch selection shard_of shards stop taken tolerations
    withdrawn workers workspace
  gpucert.run.workspace:Workspace: lacking limit_ranges metadata name namespace own_namespace owners priority_classes
    pull_secrets run_id unusable user
  gpucert.workloads.card:Card: bus_id command commands context device find image is_at is_mig is_named measurement
    model node output settings uuid
  gpucert.workloads.card:Runs: by_uuid each each_that_ran left_out
  gpucert.workloads.card:Visit: cards left_out read
  gpucert.fixtures.accounting:BadRequests: fractional unequal
  gpucert.fixtures.accounting:Quota: name refusal
  gpucert.fixtures.accounting:Release: after before slots
  gpucert.fixtures.burn:Readings: after loaded
  gpucert.fixtures.burn:BurnIn: readings wrong_elements
  gpucert.fixtures.claims:Holding: devices mismatch pod_uid reserved_for seen
  gpucert.fixtures.claims:LifeCycle: first released resource second slots unmatched waited without_claim
  gpucert.fixtures.claims:LifeCycles: each
  gpucert.fixtures.contention:Contention: freed latecomer refusals resource running slots
  gpucert.fixtures.drills:Restart: computes new_uid old_uid
  gpucert.fixtures.drills:Change: after before computes due during
  gpucert.fixtures.exporter:Exported: memory pods power series utilisation values
  gpucert.fixtures.exporter:Scrape: cards gpus probed
  gpucert.fixtures.exporter:Rise: after before flat pod unattributed
  gpucert.fixtures.llm:Detection: card log
  gpucert.fixtures.llm:Chat: gpu_percent replies
  gpucert.fixtures.llm:Ollama: chats detections
  gpucert.fixtures.nccl:Reduction: gpus left_out result
  gpucert.fixtures.own_pod:Output: context exit_code gpu_model gpu_uuid log measure measurements node settings
  gpucert.fixtures.own_pod:Manifest: demand image load pod run suits timeout
  gpucert.fixtures.placement:Placement: matched_on mismatched_on refusal
  gpucert.fixtures.plumbing:Injection: control how smi vectoradd
  gpucert.fixtures.plumbing:Injections: by_class
  gpucert.fixtures.plumbing:Leaks: seen
  gpucert.fixtures.plumbing:PostStart: failure
  gpucert.fixtures.preemption:Preemptor: gpu_uuids uid
  gpucert.fixtures.preemption:Victim: disruption gpu_uuids preempted_by
  gpucert.fixtures.preemption:Preemption: evicted_bystanders preemptor victim
  gpucert.fixtures.profiling:Trace: answer calls summaries
  gpucert.fixtures.rapids:Sums: answers bus_id card in_device_memory
  gpucert.fixtures.slicing:Crowd: extra_refusals pods pods_per_device resource
  gpucert.fixtures.slicing:TwoSlots: refusal resource
  gpucert.fixtures.slicing:Partitions: pods
  gpucert.fixtures.survey:Sample: devices listed report resource slots vectoradd
  gpucert.fixtures.survey:Headcount: due resource seen
  gpucert.fixtures.survey:Survey: computed gpus headcounts left_out node samples
  gpucert.fixtures.tensorrt:Exported: engine_bytes logits
  gpucert.fixtures.tensorrt:EngineRun: answer device_uuid qps version
  gpucert.fixtures.tensorrt:Engines: by_precision card speedup speedups
  gpucert.fixtures.triton:Serving: after answer batch before card config gpu_uuids kinds may_lack_gpu_metrics requests
  gpucert.fixtures.workload:Workload: layers load_seconds setups steps together tool variables whole_cards
keywords:
  gpucert.checks:Suite.check: subject applies profiles vendor
  gpucert.checks:Suite.advice: subject applies profiles
  gpucert.checks:Suite.declare: subject applies profiles vendor probe
  gpucert.fixtures.own_pod:Manifest.load: timeout
  gpucert.fixtures.own_pod:Output.measure: higher_is_better
  gpucert.probes.bench:Bench.manifest: resource slots role
  gpucert.probes.bench:Bench.until: run_seconds
  gpucert.probes.probe:probe: demand image uses wants
examples:
  examples/config/gpucert.yaml: 0a61251a52403beb10f7afb9e49470b34966cd30080e2c6b3e43bb9d50edf70f
  examples/config/matmul.yaml: eb44ac432d395ab93b21a1d1c433f5a7cfcbf24346279b407584cd269032a923
  examples/python/pair.yaml: e67cf615598db87091d2808fa9c6084d2874735300bd7511b386d0bf182ca599
  examples/python/test_team.py: 1e0c11ab88bf07d7788a981219e07d55ea096796fe8ef28a6b7e0d81ee18db01
  examples/suite/fixtures/tools.py: a9a003fbacbbe9617a4be113b0996666d4f15e52d8f08da77e994b10f6ed5143
  examples/suite/manifests/probes/tools.yaml: 1736da9185eb8bae4b6a0e40a218e1bdf46e912e3cc5805c12a7b5b431b232ea
  examples/suite/suites/tools/test_tools.py: e9196903f7f7fafa04158feb0d7bdf2f21181014677823e105fcb5b21b94096d
